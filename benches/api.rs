//! What each call of the library costs, off and on, beside a recorded allocation and free on the
//! simulator in the same run.
//!
//! ```text
//! cargo bench --bench api
//! ```

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use cudarc::driver::CudaContext;
use vramtrace::{Allocator, SubAllocator};

const REPEATS: u64 = 200_000;
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--simulated") {
        let dir = tempfile::tempdir()?;
        let mut command = Command::new(vramtrace_tests::vramtrace());
        command.args(["simulate", "--"]).arg(std::env::current_exe()?).arg("--simulated").current_dir(&dir);
        ensure!(command.status()?.success(), "the benchmark failed");
        return Ok(());
    }
    let pages = SubAllocator::new("pages");
    let labels = || {
        [
            ("tag, entered and left", ns_each(|id| drop(vramtrace::tag("request_id", id).enter()))),
            ("step, entered and left", ns_each(|_| drop(vramtrace::step("request").enter()))),
            ("sub-allocation and free", ns_each(|id| (pages.allocated(id, 4096), pages.freed(id)))),
        ]
    };
    let off = labels();
    let _recording = vramtrace::start("run.vram")?;
    let gpu = Allocator::new(CudaContext::new(0)?.default_stream());
    let budgeted = gpu.clone().with_budget("name", "scores", 1 << 20);
    let plain = ns_each(|_| gpu.stream().alloc_zeros::<u8>(64).map(drop).unwrap());

    println!("{:<28}{:>10}{:>10}{:>8}", "", "off", "on", "ratio");
    let row = |what: &str, off: Option<f64>, on: f64| {
        let off = off.map_or(String::new(), |off| format!("{off:.1} ns"));
        println!("{what:<28}{off:>10}{on:>7.0} ns{:>8.2}", on / plain);
    };
    row("alloc_zeros and drop", None, plain);
    row("Allocator::zeros and drop", None, ns_each(|_| gpu.zeros::<u8>("scores", 64).map(drop).unwrap()));
    row("the same under a budget", None, ns_each(|_| budgeted.zeros::<u8>("scores", 64).map(drop).unwrap()));
    labels().into_iter().zip(off).for_each(|((what, on), (_, off))| row(what, Some(off), on));
    Ok(())
}

fn ns_each<T>(mut work: impl FnMut(u64) -> T) -> f64 {
    let mut rounds = [(); ROUNDS].map(|()| {
        let started = Instant::now();
        (0..REPEATS).for_each(|repeat| drop(black_box(work(black_box(repeat)))));
        started.elapsed().as_nanos() as f64 / REPEATS as f64
    });
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}
