//! Leaves the linked library on for 200 million calls under a 64 MiB cap, then kills it again and
//! again. It fails if the disk, the recorder's memory or a figure is not as promised.
//!
//! ```text
//! cargo bench --bench soak
//! ```

mod workload;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use vramtrace_format::Bytes;
use vramtrace_tests::vramtrace;
use vramtrace_text::words;

const MIB: u64 = 1 << 20;
const CALLS: u64 = 200_000_000;
const CAP: u64 = 64 * MIB;
const MAX_MEMORY: u64 = 64 * MIB;
/// Between the second quarter of the run and the last.
const MAX_MEMORY_RISE: u64 = 2 * MIB;
const KILLS: u64 = 60;
/// Small, so that there is a roll-over every second or so.
const CAP_FOR_KILLS: u64 = 8 * MIB;

fn main() -> Result<()> {
    if let Some(calls) = std::env::args().skip_while(|argument| argument != "--workload").nth(1) {
        return workload::run(calls.parse()?);
    }
    soak(tempfile::tempdir()?.path())?;
    kills(tempfile::tempdir()?.path())
}

fn soak(dir: &Path) -> Result<()> {
    let without = watch(dir, Run::start(dir, CALLS / 100, &[("VRAMTRACE_ENABLED", 0)])?)?;
    let (started, run) = (Instant::now(), Run::start(dir, CALLS, &[("VRAMTRACE_MAX_SIZE", CAP)])?);
    let books = dir.join(format!("{}.json", run.pid));
    let (samples, seconds) = (watch(dir, run)?, started.elapsed().as_secs_f64());

    let most = |samples: &[Sample], figure: fn(&Sample) -> u64| samples.iter().map(figure).max().unwrap_or(0);
    let added = |bytes: u64, figure| bytes.saturating_sub(most(&without, figure));
    let median = |quarter: &[Sample]| {
        let mut values: Vec<_> = quarter.iter().map(|sample| sample.anonymous).collect();
        values.sort_unstable();
        added(values[values.len() / 2], |sample| sample.anonymous)
    };
    let quarters: Vec<_> = samples.chunks(samples.len().div_ceil(4)).map(median).collect();
    let figures: [fn(&Sample) -> u64; 2] = [|sample| sample.anonymous, |sample| sample.resident];
    let [anonymous, resident] = figures.map(|figure| added(most(&samples, figure), figure));
    let disk = most(&samples, |sample| sample.disk);
    let (report, books) = (report(dir, "run.vram")?, serde_json::from_slice::<Value>(&fs::read(books)?)?);
    let figures = |device: &Value| {
        json!([device["allocations"], device["frees"], device["peak_bytes"], device["live_bytes"]])
    };

    println!(
        "{} calls and {} request IDs in {seconds:.0} s",
        words::count(CALLS),
        words::count(workload::requests(CALLS))
    );
    println!("most on the disk: {} of {}", size(disk), size(CAP));
    println!(
        "memory added, median of each quarter: {}",
        quarters.iter().copied().map(size).collect::<Vec<_>>().join(", ")
    );
    println!("at most {}, or {} with mapped debug information", size(anonymous), size(resident));
    println!("allocations, frees, peak, live: {}", figures(&report["devices"][0]));
    println!("by the simulator's books:       {}", figures(&books["devices"][0]));
    ensure!(disk <= CAP, "the cap was exceeded");
    ensure!(anonymous < MAX_MEMORY, "the recorder takes too much memory");
    ensure!(quarters[3] <= quarters[1] + MAX_MEMORY_RISE, "the recorder's memory is not flat");
    ensure!(figures(&report["devices"][0]) == figures(&books["devices"][0]), "the figures are not exact");
    ensure!(
        report["complete"] == true && report["findings"][0]["kind"] == "no_leaks",
        "{:#}",
        report["findings"]
    );
    Ok(())
}

/// Every other kill waits for a roll-over to begin. All runs share the folder, and so the cap.
fn kills(dir: &Path) -> Result<()> {
    let (mut while_rolling, mut disk, rolling) = (0, 0, dir.join("run.vram.rolling"));
    for kill in 0..KILLS {
        let mut run = Run::start(dir, u64::MAX, &[("VRAMTRACE_MAX_SIZE", CAP_FOR_KILLS)])?;
        let (started, pause) = (Instant::now(), Duration::from_millis(200 + kill * 7919 % 1500));
        while started.elapsed() < pause || (kill % 2 == 1 && !rolling.exists()) {
            ensure!(started.elapsed() < Duration::from_secs(60), "no roll-over came");
            disk = disk.max(disk_used(dir));
        }
        run.kill()?;
        while_rolling += u64::from(rolling.exists());
        let report = report(dir, "run.vram")?;
        ensure!(
            report["recordings"][0]["flaws"] == json!([{"kind": "cut_short"}]),
            "{:#}",
            report["recordings"]
        );
        ensure!(report["devices"][0]["peak_bytes"] == workload::PEAK_BYTES, "the peak was lost");
    }
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.ends_with(".rolling") {
            report(dir, &name)?;
        }
    }
    println!("{KILLS} kills, {while_rolling} of them during a roll-over: every file opened, with its peak");
    println!("most on the disk across the restarts: {} of {}", size(disk), size(CAP_FOR_KILLS));
    ensure!(while_rolling > 0 && disk <= CAP_FOR_KILLS, "no kill hit a roll-over, or the cap was exceeded");
    Ok(())
}

struct Run {
    launcher: Child,
    pid: i32,
}

impl Run {
    fn start(dir: &Path, calls: u64, settings: &[(&str, u64)]) -> Result<Self> {
        let mut launcher = Command::new(vramtrace())
            .args(["simulate", "--"])
            .arg(std::env::current_exe()?)
            .args(["--workload", &calls.to_string()])
            .envs(settings.iter().map(|(name, value)| (name, value.to_string())))
            .env("VRAMTRACE_SIM_BOOKS", dir)
            .current_dir(dir)
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(launcher.stdout.take().context("no output")?).lines().next();
        Ok(Self { pid: line.context("the workload did not start")??.parse()?, launcher })
    }

    #[allow(unsafe_code)]
    fn kill(&mut self) -> Result<()> {
        if self.launcher.try_wait()?.is_none() {
            // SAFETY: Takes no pointer. The `kill` command would come too late for a roll-over.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
        }
        Ok(self.launcher.wait().map(drop)?)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

struct Sample {
    disk: u64,
    anonymous: u64,
    resident: u64,
}

fn watch(dir: &Path, mut run: Run) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    while run.launcher.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", run.pid)).unwrap_or_default();
        let field = |name: &str| {
            let value = status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
            value.unwrap_or(0) << 10
        };
        samples.push(Sample {
            disk: disk_used(dir),
            anonymous: field("RssAnon:"),
            resident: field("VmRSS:"),
        });
        std::thread::sleep(Duration::from_millis(2));
    }
    ensure!(run.launcher.wait()?.success(), "the workload failed");
    Ok(samples)
}

fn disk_used(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

fn report(dir: &Path, file: &str) -> Result<Value> {
    let output = Command::new(vramtrace()).args(["report", "--json", file]).current_dir(dir).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn size(bytes: u64) -> String {
    words::bytes(Bytes(bytes))
}
