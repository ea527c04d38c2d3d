//! NVIDIA's own NVML client reads from the simulator what vramtrace does.

use serde_json::{Value, json};

use super::installed;
use crate::support::*;

#[test]
#[ignore = "needs nvidia-ml-py: the conformance suite runs it"]
fn nvidia_ml_py_reads_the_same_figures() {
    let lab = Lab::with("ledger");
    lab.build("hold.c", "hold", "");
    let on_machine = |command: &str| format!("VRAMTRACE_SIM_MACHINE=machine exec vramtrace {command}");
    let mut neighbour = start_until_ready(lab.command(&on_machine("simulate -- ./hold 1000000000 wait")));
    let mut recording =
        start_until_ready(lab.command(&on_machine("record --simulate -- ./ledger every_line")));
    let python = format!(
        "simulate -- env PYTHONPATH='{}' python3 '{REPOSITORY}/tests/programs/read_nvml.py'",
        installed("VRAMTRACE_PYTHON_DIR")
    );
    let theirs: Value = serde_json::from_str(&lab.sh(&on_machine(&python)).succeeded().stdout).unwrap();
    assert!(recording.wait().unwrap().success() && neighbour.wait().unwrap().success());

    let report = lab.report("run.vram");
    let (device, pid) = (&report["devices"][0], report["recordings"][0]["pid"].to_string());
    let ledger = &device["end_ledger"];
    let line =
        |name: &str| &list(&ledger["lines"]).iter().find(|line| line["name"] == name).unwrap()["bytes"];
    let neighbours: Vec<_> = theirs["processes"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(other, _)| **other != pid)
        .map(|(_, used)| used)
        .collect();
    assert_eq!(
        json!([
            device["uuid"],
            ledger["nvml_bytes"],
            ledger["free_bytes"],
            line("driver_reserved"),
            ledger["process_bytes"],
            [line("other_processes")]
        ]),
        json!([
            theirs["uuid"],
            theirs["used_with_reserved"],
            theirs["free"],
            theirs["reserved"],
            theirs["processes"][&pid],
            neighbours
        ]),
    );
}
