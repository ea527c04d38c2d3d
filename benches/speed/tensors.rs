//! A PyTorch tensor and its free, beside PyTorch's own memory history.

use std::process::Command;

use anyhow::{Result, ensure};
use vramtrace_tests::REPOSITORY;

use crate::{Bench, figure, medians, show};

pub fn pytorch(bench: &Bench) -> Result<()> {
    let install = Command::new(format!("{REPOSITORY}/conformance/frameworks/install")).status()?;
    ensure!(install.success(), "cannot install PyTorch");
    let root = format!("{}/../conformance/frameworks", env!("CARGO_TARGET_TMPDIR"));
    let python = format!(
        r#"env PYTHONPATH='{root}/torch-2.11.0/site-packages:{root}/packages/site-packages' '{root}/python-3.11/bin/python' "$SOURCES/tensors.py""#
    );
    let [alone, ours, historys] = medians(|| {
        let unrecorded =
            |mode| figure(&bench.run(&format!(r#""$VRAMTRACE" simulate -- {python} {mode}"#))?, "ns");
        let (alone, with_history) = (unrecorded("")?, unrecorded("history")?);
        let (run, events) = bench.record(&format!("--simulate -- {python}"))?;
        ensure!(events >= 400_000, "the tensors were not recorded");
        Ok([alone, figure(&run, "ns")? - alone, with_history - alone])
    })?;
    println!(
        "PyTorch: a tensor and its free take {alone:.0} ns. vramtrace adds {ours:.0}, and PyTorch's history {historys:.0}."
    );
    show("time added, against _record_memory_history", ours / historys, 0.5);
    Ok(())
}
