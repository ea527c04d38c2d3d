//! The cost of a call, on a driver that does no work.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::support::Run;
use crate::{Bench, figure, medians, show};

const PAIRS: u64 = 2_000_000;
const TRACED_PAIRS: u64 = 20_000;

/// How the frames of the 1,024 stacks differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frames {
    Even,
    Mixed,
    Ragged,
}

pub fn workload(kind: &str, frames: Frames, pairs: u64, threads: u64) -> String {
    format!("./workload {kind} {} {pairs} {threads}", format!("{frames:?}").to_lowercase())
}

fn recorded(bench: &Bench, kind: &str, frames: Frames, threads: u64) -> Result<Run> {
    let (run, calls) = bench.record(&format!("-- {}", workload(kind, frames, PAIRS, threads)))?;
    ensure!(calls == 2 * PAIRS * threads, "events were lost");
    Ok(run)
}

/// The nanoseconds that were added to a pair: by the clock, and of CPU time in all threads and helpers.
fn added(bench: &Bench, with: Run, kind: &str, frames: Frames) -> Result<[f64; 2]> {
    let without = bench.run(&workload(kind, frames, PAIRS, 1))?;
    Ok([
        figure(&with, "clock")? - figure(&without, "clock")?,
        (with.cpu_seconds - without.cpu_seconds) * 1e9 / PAIRS as f64,
    ])
}

pub fn added_by_heaptrack(bench: &Bench, frames: Frames) -> Result<[f64; 2]> {
    added(
        bench,
        bench.run(&format!("heaptrack -o heap {}", workload("heap", frames, PAIRS, 1)))?,
        "heap",
        frames,
    )
}

pub fn one_thread(bench: &Bench) -> Result<()> {
    for frames in [Frames::Even, Frames::Mixed, Frames::Ragged] {
        let [ours, our_cpu, heaptracks, its_cpu] = medians(|| {
            let ours = added(bench, recorded(bench, "cuda", frames, 1)?, "cuda", frames)?;
            Ok([ours, added_by_heaptrack(bench, frames)?].as_flattened().try_into()?)
        })?;
        println!("{frames:?} frames: {ours:.0} ns are added to a pair, and {heaptracks:.0} ns by heaptrack.");
        show("as a share of heaptrack's", ours / heaptracks, 0.4);
        println!("CPU of all threads and helpers: {our_cpu:.0} ns a pair. heaptrack's is {its_cpu:.0} ns.");
        show("as a share of heaptrack's", our_cpu / its_cpu, 0.5);
    }
    let [ours, traces, slowest] = medians(|| {
        let [ours, _] = added(bench, recorded(bench, "cuda", Frames::Mixed, 1)?, "cuda", Frames::Mixed)?;
        Ok([ours, two_traces_ns(bench)?, figure(&recorded(bench, "timed", Frames::Mixed, 1)?, "p999")?])
    })?;
    println!("Two backtraces of mixed frames take {traces:.0} ns.");
    show("a pair's cost, as a share of that", ours / traces, 0.05);
    show("99.9th percentile of one call, in µs", slowest / 1e3, 20.0);
    Ok(())
}

pub fn two_threads(bench: &Bench) -> Result<()> {
    let added = |threads| {
        let (with, without) = (
            recorded(bench, "cuda", Frames::Mixed, threads)?,
            bench.run(&workload("cuda", Frames::Mixed, PAIRS, threads))?,
        );
        anyhow::Ok([
            figure(&with, "clock")? - figure(&without, "clock")?,
            figure(&with, "cpu")? - figure(&without, "cpu")?,
        ])
    };
    let [one, its_cpu, two, their_cpu] = medians(|| Ok([added(1)?, added(2)?].as_flattened().try_into()?))?;
    let cores = std::thread::available_parallelism()?;
    println!(
        "Added to a pair with two threads, on {cores} cores: {two:.0} ns by the clock, {their_cpu:.0} ns of the thread's CPU."
    );
    show("times one thread's, by the clock", two / one, 1.5);
    show("times one thread's, in CPU", their_cpu / its_cpu, 1.5);
    Ok(())
}

pub fn launches(bench: &Bench) -> Result<()> {
    bench.run(r#"cc -O2 "$SOURCES/launches.c" libcuda.so.1 -Wl,-rpath,"$PWD" -o launches"#)?;
    let [launch, pair] = medians(|| {
        let added =
            |with: Run, script: &str| anyhow::Ok(figure(&with, "cpu")? - figure(&bench.run(script)?, "cpu")?);
        Ok([
            added(bench.record("-- ./launches")?.0, "./launches")?,
            added(recorded(bench, "cuda", Frames::Mixed, 1)?, &workload("cuda", Frames::Mixed, PAIRS, 1))?,
        ])
    })?;
    println!("Added to a launch: {launch:.1} ns of the thread's CPU. To a pair: {pair:.0} ns.");
    show("as a share of a pair's", launch / pair, 0.05);
    Ok(())
}

#[expect(unsafe_code, reason = "the same stacks are in a C library")]
fn two_traces_ns(bench: &Bench) -> Result<f64> {
    extern "C" fn trace() {
        backtrace::trace(|frame| {
            std::hint::black_box(frame.ip());
            true
        });
    }
    // SAFETY: The library has no constructors, and this is the signature in `workload.c`.
    unsafe {
        let library = libloading::Library::new(bench.0.path().join("workload.so"))?;
        let trace_pairs = library.get::<extern "C" fn(extern "C" fn(), u64)>(b"trace_pairs")?;
        let started = Instant::now();
        trace_pairs(trace, TRACED_PAIRS);
        Ok(started.elapsed().as_secs_f64() * 1e9 / TRACED_PAIRS as f64)
    }
}
