//! What recording and reporting cost, each beside its target, in one run. It needs `heaptrack` on
//! the path, and builds release 1 and the candle program of the conformance suite.
//! It fails if an event is lost.
//!
//! ```text
//! cargo bench --bench speed              # or name some of: calls threads collector launches attach candle pytorch report
//! ```

mod attached;
mod calls;
mod candle;
mod collector;
mod opening;
mod report;
mod scaling;
#[path = "../support.rs"]
mod support;
mod tensors;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use support::{BENCHES, Run};
use vramtrace_tests::{REPOSITORY, vramtrace};

const RELEASE_1: &str = "5b344c0";
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let bench = Bench(tempfile::tempdir()?);
    bench.run("heaptrack --version").context("install heaptrack, as with `apt-get install heaptrack`")?;
    bench.run(r#"cc -O2 -shared -fPIC -Wl,-soname,libcuda.so.1 "$SOURCES/stub_driver.c" -o libcuda.so.1"#)?;
    for output in ["-o workload", "-shared -fPIC -o workload.so"] {
        bench.run(&format!(r#"cc -O2 -g -fomit-frame-pointer "$SOURCES/workload.c" libcuda.so.1 -pthread -Wl,-rpath,"$PWD" {output}"#))?;
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = [
        ("calls", calls::one_thread as fn(&Bench) -> _),
        ("threads", calls::two_threads),
        ("collector", collector::against_release_1),
        ("launches", calls::launches),
        ("attach", attached::before_and_after),
        ("candle", candle::decoding),
        ("pytorch", tensors::pytorch),
        ("report", report::speed),
        ("opening", opening::against_release_1),
        ("scaling", scaling::every_command),
    ];
    parts
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
        .try_for_each(|(_, part)| part(&bench))
}

struct Bench(tempfile::TempDir);

impl Bench {
    fn run(&self, script: &str) -> Result<Run> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>errors; {script}")]).current_dir(self.0.path());
        let errors = || std::fs::read_to_string(self.0.path().join("errors")).unwrap_or_default();
        support::measure(shell.env("VRAMTRACE", vramtrace()).env("SOURCES", format!("{BENCHES}/speed")))
            .with_context(errors)
    }

    /// Builds a program of the benches against the driver that keeps blocks apart.
    fn build_with_addresses(&self, source: &str, program: &str) -> Result<Run> {
        self.run(&format!(
            r#"mkdir -p apart && cc -O2 -shared -fPIC -Wl,-soname,libcuda.so.1 "$SOURCES/../viewer/driver.c" -o apart/libcuda.so.1 &&
            cc -O2 -g "$SOURCES/{source}" apart/libcuda.so.1 -Wl,-rpath,"$PWD/apart" -o {program}"#
        ))
    }

    /// Builds release 1, and returns the path of its command.
    fn release_1(&self) -> Result<String> {
        let folder = format!("{REPOSITORY}/target/release-1");
        self.run(&format!(
            r#"mkdir -p "{folder}" && cd "{folder}" && git -C "{REPOSITORY}" archive {RELEASE_1} | tar x &&
            cargo build --locked --release --package vramtrace-cli --target-dir target"#
        ))?;
        Ok(format!("{folder}/target/release/vramtrace"))
    }

    /// Into `run.vram`, which has to come out complete. Also returns its allocations and frees.
    fn record(&self, arguments: &str) -> Result<(Run, u64)> {
        self.run("rm -f run.vram")?;
        let run = self.run(&format!(r#"exec "$VRAMTRACE" record {arguments}"#))?;
        let report: Value =
            serde_json::from_slice(&self.run(r#""$VRAMTRACE" report --json run.vram"#)?.stdout)?;
        ensure!(report["complete"] == true, "events were lost");
        let heaps = [&report["devices"][0], &report["sub_allocators"][0]];
        let counts = heaps.iter().flat_map(|heap| ["allocations", "frees"].map(|calls| heap[calls].as_u64()));
        Ok((run, counts.flatten().sum()))
    }
}

/// The mean of the numbers that a run printed after `name:`.
fn figure(run: &Run, name: &str) -> Result<f64> {
    let text = String::from_utf8_lossy(&run.stdout);
    let all: Vec<f64> =
        text.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")?.parse().ok()).collect();
    ensure!(!all.is_empty(), "no {name} in {text}");
    Ok(all.iter().sum::<f64>() / all.len() as f64)
}

/// Each figure's median over interleaved rounds.
fn medians<const COUNT: usize>(mut round: impl FnMut() -> Result<[f64; COUNT]>) -> Result<[f64; COUNT]> {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|index| {
        support::median_by(rounds.iter().map(|figures| figures[index]).collect(), |figure| *figure)
    }))
}

fn show(what: &str, figure: f64, at_most: f64) {
    println!(
        "  {what:<58}{figure:>8.3}  at most {at_most:<6}{}",
        if figure <= at_most { "met" } else { "MISSED" }
    );
}
