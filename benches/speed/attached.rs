//! The cost of a call while `attach` records, and after it has gone.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use vramtrace_tests::{REPOSITORY, vramtrace};

use crate::{Bench, medians, show};

pub fn before_and_after(bench: &Bench) -> Result<()> {
    let simulator = bench.run(r#""$VRAMTRACE" simulate -- printenv LD_LIBRARY_PATH"#)?.stdout;
    let simulator = String::from_utf8(simulator)?.trim().to_owned();
    bench.run(&format!(
        r#"LIBRARY_PATH="{simulator}" cc -O2 -g "{REPOSITORY}/tests/programs/attach_target.c" -lcuda -o target"#
    ))?;
    let start = || {
        let mut command = Command::new(bench.0.path().join("target"));
        command.env("LD_LIBRARY_PATH", &simulator).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn()?;
        answer(&mut server).map(|_| server)
    };
    let [before, attached, after, ratio] = medians(|| {
        let (mut server, mut untouched) = (start()?, start()?);
        let before = [pair_ns(&mut server)?, pair_ns(&mut untouched)?];
        let mut attach = Command::new(vramtrace());
        attach.args(["attach", &server.id().to_string()]).current_dir(bench.0.path()).stderr(Stdio::piped());
        let (mut attach, mut first) = (attach.spawn()?, String::new());
        BufReader::new(attach.stderr.as_mut().context("no output")?).read_line(&mut first)?;
        ensure!(first.contains("attached to process"), "{first}");
        let attached = pair_ns(&mut server)?;
        bench.run(&format!("kill {}", attach.id()))?;
        ensure!(attach.wait()?.success(), "attach failed");
        let after = [pair_ns(&mut server)?, pair_ns(&mut untouched)?];
        ensure!(server.wait()?.success() && untouched.wait()?.success(), "a server failed");
        // The other process shows how much the machine's own speed has changed meanwhile.
        Ok([before[0], attached, after[0], after[0] / before[0] / (after[1] / before[1])])
    })?;
    println!(
        "A pair takes {before:.0} ns on the simulator, {attached:.0} ns while attached, and {after:.0} ns after."
    );
    show("after a detach, as a share of before", ratio, 1.05);
    Ok(())
}

fn pair_ns(server: &mut Child) -> Result<f64> {
    writeln!(server.stdin.as_mut().context("no input")?, "time")?;
    Ok(answer(server)?.split(' ').next().unwrap_or_default().parse()?)
}

fn answer(server: &mut Child) -> Result<String> {
    let mut line = String::new();
    BufReader::new(server.stdout.as_mut().context("no output")?).read_line(&mut line)?;
    Ok(line)
}
