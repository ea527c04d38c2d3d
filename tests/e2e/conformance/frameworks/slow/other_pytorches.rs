//! The oldest and newest versions of PyTorch that are supported, and one between.

use crate::conformance::frameworks::support::*;
use crate::support::*;

fn check(version: &str) {
    check_models(version, "expandable_segments:False");
    check_models(version, "expandable_segments:True");
    let lab = Lab::new();
    lab.record(&pytorch(version, "serve leak")).succeeded();
    assert_verdict(&lab, "pytorch", PYTORCH_SCRIPT, true);
    let report = lab.report("run.vram");
    let sites = list(&tensors(&report, "pytorch", 0)["allocating_sites"]);
    assert!(sites.iter().any(
        |site| site["line"] == line_of(PYTORCH_SCRIPT, "backward") && site["count"].as_u64() > Some(1000)
    ));
}

#[test]
#[ignore = "needs this PyTorch: conformance/run --all runs it"]
fn pytorch_2_1() {
    check("2.1.2");
}

#[test]
#[ignore = "needs this PyTorch: conformance/run --all runs it"]
fn pytorch_2_5() {
    check("2.5.1");
}

#[test]
#[ignore = "needs this PyTorch: conformance/run --all runs it"]
fn pytorch_2_15() {
    check("2.15.0");
}
