//! What it takes to open 50 million events, beside release 1 on its own recording of the same program.

use anyhow::Result;
use vramtrace_tests::vramtrace;

use crate::{Bench, show};

const PAIRS: u64 = 25_000_000;

pub fn against_release_1(bench: &Bench) -> Result<()> {
    let commands = [vramtrace().display().to_string(), bench.release_1()?];
    bench.build_with_addresses("../viewer/workload.c", "churn")?;
    for (index, command) in commands.iter().enumerate() {
        bench.run(&format!("'{command}' record -o {index}.vram -- ./churn {PAIRS}"))?;
    }
    for action in ["report", "view --screenshot run.png"] {
        let [now, then] =
            [0, 1].map(|index| bench.run(&format!("exec '{}' {action} {index}.vram", commands[index])));
        let (now, then) = (now?.cpu_seconds, then?.cpu_seconds);
        println!("{action}: {now:.2} s of CPU. Release 1 takes {then:.2} s.");
        show("as a share of release 1's", now / then, 0.1);
    }
    Ok(())
}
