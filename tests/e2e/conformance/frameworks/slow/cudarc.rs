//! cudarc's own tests, on the simulator.

use crate::conformance::frameworks::support::*;
use crate::support::*;

/// These compare results that only a GPU computes, or time it. The last one needs a graph to replay a fill.
const NEED_A_GPU: [&str; 9] = [
    "cublas::safe::asum::",
    "cublas::safe::gem",
    "test_matmul_f32",
    "curand::safe::",
    "driver::safe::launch::",
    "_is_faster",
    "_are_faster_",
    "test_compile_bad_program",
    "test_end_capture_flags",
];

#[test]
#[ignore = "needs cudarc's tests: conformance/run --all runs it"]
fn every_call_is_served_and_only_the_tests_that_need_a_gpu_fail() {
    let outcome =
        Lab::new().sh(&format!("vramtrace simulate -- timeout 120 '{}/cudarc/tests'", frameworks()));
    assert!(!outcome.stderr.contains("not simulated"), "{}", outcome.stderr);
    let ended =
        |how| outcome.stdout.lines().filter_map(move |line| line.strip_prefix("test ")?.strip_suffix(how));
    let unexpected = ended(" ... FAILED").filter(|name| !NEED_A_GPU.iter().any(|part| name.contains(part)));
    assert_eq!(Vec::from_iter(unexpected), [""; 0]);
    assert!(ended(" ... ok").count() >= 47 && outcome.stdout.contains("test result:"), "{}", outcome.stdout);
}
