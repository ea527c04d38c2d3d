//! `report` on a PyTorch snapshot of 500 MB, beside Python unpickling it.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use vramtrace_format::Bytes;
use vramtrace_tests::vramtrace;
use vramtrace_text::words;

#[path = "../support.rs"]
mod support;

use support::{measure, median_by};

const ROUNDS: usize = 3;
const MEGABYTES: &str = "500";
/// It leaves without freeing anything, and collects no garbage, which is Python at its fastest.
const UNPICKLE: &str =
    "import gc, os, pickle, sys; gc.disable(); kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)";

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (file, script) =
        (folder.path().join("large.pickle"), Path::new(support::BENCHES).join("pytorch/make_snapshot.py"));
    let expected: Value = serde_json::from_slice(
        &measure(Command::new("python3").arg(script).arg(&file).arg(MEGABYTES))?.stdout,
    )?;
    let (mut ours, mut pythons) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(measure(Command::new(vramtrace()).args(["report", "--json"]).arg(&file))?);
        pythons.push(measure(Command::new("python3").args(["-c", UNPICKLE]).arg(&file))?);
    }
    let [ours, python] = [ours, pythons].map(|runs| median_by(runs, |run| run.seconds));
    let device = &serde_json::from_slice::<Value>(&ours.stdout)?["devices"][0];
    ensure!(
        ["allocations", "peak_bytes"].iter().all(|figure| device[figure] == expected[figure]),
        "the figures are not {expected}"
    );

    println!(
        "{} MB, {} entries",
        file.metadata()?.len() / 1_000_000,
        words::count(expected["entries"].as_u64().unwrap_or(0))
    );
    for (name, run) in [("vramtrace report", &ours), ("pickle.load", &python)] {
        println!(
            "{name:<18}{:>8.2} s{:>12}  ({:.2} s of CPU)",
            run.seconds,
            words::bytes(Bytes(run.peak_resident_bytes)),
            run.cpu_seconds
        );
    }
    let ratios =
        [ours.seconds / python.seconds, ours.peak_resident_bytes as f64 / python.peak_resident_bytes as f64];
    println!("{:<18}{:>10.2}{:>12.2}", "ratio", ratios[0], ratios[1]);
    ensure!(ratios.iter().all(|ratio| *ratio < 1.0), "Python is faster or smaller");
    Ok(())
}
