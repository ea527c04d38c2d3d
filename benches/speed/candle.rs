//! candle's Llama-3-8B on the simulator.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use vramtrace_tests::{REPOSITORY, vramtrace};

use crate::{Bench, figure, medians, show};

const TOKENS: u64 = 500;
const TOKEN_MS: f64 = 10.0;

pub fn decoding(bench: &Bench) -> Result<()> {
    let mut build = Command::new(format!("{REPOSITORY}/conformance/build-candle"));
    let built = build.arg("release").arg(vramtrace()).stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "cannot build the candle program");
    let folder = str::from_utf8(&built.stdout)?.trim_end();
    std::os::unix::fs::symlink(folder, bench.0.path().join("candle"))?;
    let bytes_per_event =
        |events: u64| anyhow::Ok(bench.0.path().join("run.vram").metadata()?.len() as f64 / events as f64);
    let [added_ms, events, size, size_of_short] = medians(|| {
        let without = bench.run(&format!(r#""$VRAMTRACE" simulate -- candle/decode {TOKENS}"#))?;
        let (with, events) = bench.record(&format!("--simulate -- candle/decode {TOKENS}"))?;
        let (added_ms, size) = (figure(&with, "ms")? - figure(&without, "ms")?, bytes_per_event(events)?);
        Ok([
            added_ms,
            events as f64,
            size,
            bytes_per_event(bench.record("--simulate -- candle/unmodified")?.1)?,
        ])
    })?;
    println!(
        "candle, {:.0} pairs a token: {:.1}% of a {TOKEN_MS} ms token is added.",
        events / 2.0 / TOKENS as f64,
        100.0 * added_ms / TOKEN_MS
    );
    show("ms added to a token", added_ms, 0.3);
    show(&format!("bytes an event, over {TOKENS} tokens"), size, 4.0);
    show("bytes an event, over a prompt and 20 tokens", size_of_short, 4.0);
    Ok(())
}
