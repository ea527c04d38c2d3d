//! Each export, read back by its real consumer.

use serde_json::Value;

use super::installed;
use crate::support::*;

/// An hour on two GPUs, with a refusal.
fn recorded() -> Lab {
    let lab = Lab::new();
    lab.build("two_gpus.c", "two_gpus", "-rdynamic");
    lab.record("./two_gpus 100").succeeded();
    lab
}

fn total(report: &Value, figure: &str) -> u64 {
    list(&report["devices"]).iter().map(|device| device[figure].as_u64().unwrap()).sum()
}

/// Asserts that Python's reader finds the report's totals, and returns whether it found the label.
pub fn is_labelled_and_agrees(lab: &Lab, file: &str, format: &str) -> bool {
    let reader = format!(
        "PYTHONPATH='{}' python3 '{REPOSITORY}/tests/programs/read_export.py'",
        installed("VRAMTRACE_PYTHON_DIR")
    );
    let output = lab
        .sh(&format!("vramtrace export '{file}' --to {format} -o out && {reader} {format} out"))
        .succeeded()
        .stdout;
    let mut totals: serde_json::Map<_, _> = serde_json::from_str(&output).unwrap();
    let (is_labelled, report) = (totals.remove("is_labelled").unwrap(), lab.report(&format!("'{file}'")));
    assert!(totals.len() >= 4, "{output}");
    totals.iter().for_each(|(figure, found)| {
        assert_eq!(*found, total(&report, figure), "{figure} of {file} in {format}")
    });
    is_labelled == true
}

/// Each line's own bytes, as `pprof -top` has them, and its whole output.
pub fn pprof(lab: &Lab, arguments: &str) -> (Vec<(String, i64)>, String) {
    let top = format!("'{}' -top -lines -unit=B -nodefraction=0 out", installed("VRAMTRACE_PPROF"));
    let output =
        lab.sh(&format!("vramtrace export {arguments} --to pprof -o out && {top}")).succeeded().stdout;
    let rows = output.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
        let cells: Vec<_> = row.split_whitespace().collect();
        (cells[5..].join(" "), cells[0].trim_end_matches('B').parse().unwrap())
    });
    (rows.collect(), output)
}

#[test]
#[ignore = "needs PyTorch's _memory_viz.py: the conformance suite runs it"]
fn pytorch_reads_the_export_and_every_protocol_of_it_comes_back() {
    let lab = recorded();
    assert!(total(&lab.report("run.vram"), "failed_allocations") > 0);
    assert!(is_labelled_and_agrees(&lab, "run.vram", "pytorch"));
    (2..=5).for_each(|protocol| {
        assert_eq!(
            &lab.report(&format!("protocol{protocol}"))["devices"],
            known(&lab.report("out")["devices"])
        )
    });
}

#[test]
#[ignore = "needs Perfetto's schema: the conformance suite runs it"]
fn perfettos_schema_reads_the_trace() {
    assert!(is_labelled_and_agrees(&recorded(), "run.vram", "perfetto"));
}

#[test]
#[ignore = "needs pprof: the conformance suite runs it"]
fn pprof_finds_the_same_totals_and_lines() {
    let lab = recorded();
    let report = lab.report("run.vram");
    let sum = |arguments: &str| {
        pprof(&lab, &format!("run.vram {arguments}")).0.iter().map(|(_, bytes)| bytes).sum::<i64>() as u64
    };
    let peak = total(&report, "peak_bytes");
    assert_eq!(
        [sum(""), sum("--until end"), sum("--profile end")],
        [peak, peak, total(&report, "live_bytes")]
    );

    lab.sh("vramtrace demo --simulate --no-viewer -o run.vram").succeeded();
    let report = lab.report("run.vram");
    // A part of the leak, wherever in the run that is on this machine.
    let leak = &report["devices"][0]["leaks"][0];
    let [start, end] = ["from_seconds", "to_seconds"].map(|field| leak[field].as_f64().unwrap());
    let [from, to] = [0.2, 0.7].map(|share| (1000.0 * (start + share * (end - start))) as u64);
    let change =
        &lab.json(&format!("diff run.vram --from {from}ms --to {to}ms"))["comparisons"][0]["change_bytes"];
    assert!(
        *change != 0
            && *change == sum(&format!("--profile growth --from {from}.000001ms --until {to}ms --device 0"))
    );
    let (rows, output) = pprof(&lab, "run.vram --profile growth");
    assert!(
        rows[0].0.ends_with(&format!("server.rs:{}", leak["line"])) && leak["bytes"] == rows[0].1,
        "{output}"
    );
    assert!(
        output.contains("SIMULATED: these figures") && output.contains("SIMULATED by vramtrace"),
        "{output}"
    );
}
