//! candle's Llama-3-8B on the simulator.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use vramtrace_tests::{REPOSITORY, vramtrace};

use crate::calls::{Frames, added_by_heaptrack};
use crate::{Bench, figure, medians, show};

const TOKENS: u64 = 500;
const TOKEN_MS: f64 = 10.0;

pub fn decoding(bench: &Bench) -> Result<()> {
    let mut build = Command::new(format!("{REPOSITORY}/conformance/build-candle"));
    let built = build.arg("release").arg(vramtrace()).stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "cannot build the candle program");
    let folder = str::from_utf8(&built.stdout)?.trim_end();
    std::os::unix::fs::symlink(folder, bench.0.path().join("candle"))?;
    println!("candle as it comes, with two CUDA events for each buffer:");
    decode(bench, "")?;
    let size = bytes_per_call(bench, bench.record("--simulate -- candle/unmodified")?.1)?;
    println!("Over a prompt and 20 tokens, the file has {size:.2} bytes for each allocation or free.");
    println!("candle without CUDA events:");
    decode(bench, "untracked")
}

/// What `--uses` adds to a token, beside what plain recording does.
fn with_uses(bench: &Bench, program: &str) -> Result<()> {
    let [plain_ms, uses_ms] = medians(|| {
        let without = figure(&bench.run(&format!(r#""$VRAMTRACE" simulate -- {program}"#))?, "ms")?;
        let added = |flag: &str| {
            anyhow::Ok(figure(&bench.record(&format!("--simulate {flag} -- {program}"))?.0, "ms")? - without)
        };
        Ok([added("")?, added("--uses")?])
    })?;
    println!("With --uses, {uses_ms:.2} ms are added to a token, against {plain_ms:.2} ms.");
    show("as a multiple of plain recording's", uses_ms / plain_ms, 2.0);
    Ok(())
}

fn bytes_per_call(bench: &Bench, calls: u64) -> Result<f64> {
    Ok(bench.0.path().join("run.vram").metadata()?.len() as f64 / calls as f64)
}

fn decode(bench: &Bench, option: &str) -> Result<()> {
    let program = format!("candle/decode {TOKENS} {option}");
    let [added_ms, calls, heaptracks, size] = medians(|| {
        let without = bench.run(&format!(r#""$VRAMTRACE" simulate -- {program}"#))?;
        let (with, calls) = bench.record(&format!("--simulate -- {program}"))?;
        let (added_ms, size) =
            (figure(&with, "ms")? - figure(&without, "ms")?, bytes_per_call(bench, calls)?);
        Ok([added_ms, calls as f64, added_by_heaptrack(bench, Frames::Mixed)?[0], size])
    })?;
    let pairs = calls / 2.0 / TOKENS as f64;
    // The pairs also bear the cost of the token's launches and CUDA events.
    let pair_ns = added_ms * 1e6 / pairs;
    println!(
        "{pairs:.0} pairs a token: {added_ms:.2} ms are added to a token, {:.1}% of one of {TOKEN_MS} ms.",
        100.0 * added_ms / TOKEN_MS
    );
    println!("That is {pair_ns:.0} ns a pair. heaptrack adds {heaptracks:.0} ns on mixed frames.");
    show("as a share of heaptrack's", pair_ns / heaptracks, 0.25);
    show(&format!("bytes for each allocation or free, over {TOKENS} tokens"), size, 1.25);
    with_uses(bench, &program)
}
