//! The time that vramtrace adds to an allocation and its free, beside the time that heaptrack adds
//! to a `malloc` and its `free`, in one run. Needs `heaptrack` on the path.
//!
//! ```text
//! cargo bench --bench overhead
//! ```

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const VRAMTRACE: &str = env!("CARGO_BIN_EXE_vramtrace");
const PAIRS: u64 = 1_000_000;
const ROUNDS: usize = 5;
const MAX_RATIO: f64 = 2.0;

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    std::fs::write(dir.join("stub_driver.c"), include_str!("stub_driver.c"))?;
    std::fs::write(dir.join("workload.c"), include_str!("workload.c"))?;
    run(dir, "cc -O2 -shared -fPIC -Wl,-soname,libcuda.so.1 stub_driver.c -o libcuda.so.1")?;
    run(dir, "cc -O2 -g -fomit-frame-pointer workload.c libcuda.so.1 -Wl,-rpath,\"$PWD\" -o workload")?;
    run(dir, "heaptrack --version").context("install heaptrack, as with `apt-get install heaptrack`")?;

    println!("Time added to a pair, 40 frames deep: median of {ROUNDS} rounds of {PAIRS} pairs\n");
    println!("{:>8}{:>14}{:>14}{:>8}", "stacks", "vramtrace", "heaptrack", "ratio");
    for stacks in [1, 1000] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let added = |tool: &str, kind: &str| {
                let workload = format!("./workload {kind} {stacks} {PAIRS}");
                anyhow::Ok(ns_per_pair(dir, &format!("{tool} {workload}"))? - ns_per_pair(dir, &workload)?)
            };
            ours.push(added("\"$VRAMTRACE\" record --", "cuda")?);
            check_nothing_was_dropped(dir)?;
            theirs.push(added("heaptrack -o heap", "heap")?);
        }
        let (ours, theirs) = (median(ours), median(theirs));
        println!("{stacks:>8}{ours:>11.0} ns{theirs:>11.0} ns{:>8.2}", ours / theirs);
        ensure!(
            ours / theirs <= MAX_RATIO,
            "vramtrace costs more than {MAX_RATIO} times what heaptrack does"
        );
    }
    Ok(())
}

fn check_nothing_was_dropped(dir: &Path) -> Result<()> {
    let report: serde_json::Value =
        serde_json::from_str(&run(dir, "\"$VRAMTRACE\" report --json run.vram && rm run.vram")?)?;
    let device = &report["devices"][0];
    ensure!(
        report["complete"] == true && device["allocations"] == PAIRS && device["frees"] == PAIRS,
        "events were lost"
    );
    Ok(())
}

fn ns_per_pair(dir: &Path, script: &str) -> Result<f64> {
    let output = run(dir, script)?;
    Ok(output
        .lines()
        .find_map(|line| line.strip_prefix("ns per pair: "))
        .context("no timing in the output")?
        .parse()?)
}

fn run(dir: &Path, script: &str) -> Result<String> {
    let output =
        Command::new("sh").args(["-c", script]).current_dir(dir).env("VRAMTRACE", VRAMTRACE).output()?;
    ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
