//! The peak, where the calls of several threads overlap.

use serde_json::json;

use crate::support::*;

fn gated_lab() -> Lab {
    let lab = Lab::new();
    lab.compile("gated_driver.c", "libcuda.so.1", "-shared -fPIC -Wl,-soname,libcuda.so.1");
    lab.build("overlaps.c", "overlaps", "-Wl,-rpath,.,-z,lazy");
    lab
}

#[test]
fn a_peak_that_no_order_of_events_shows_is_within_the_bounds() {
    let lab = gated_lab();
    lab.sh("vramtrace record -- ./overlaps frees_during_an_allocation").succeeded();
    let device = &lab.report("run.vram")["devices"][0];
    assert_eq!(device["peak_bytes"], 300);
    assert_eq!(device["peak_bounds"], json!({"lower_bytes": 300, "upper_bytes": 500}));
    let text = lab.text("run.vram");
    assert!(text.contains("the true peak was between 300 B (300 bytes) and 500 B (500 bytes)."), "{text}");

    for (limit, code) in [(299, 1), (300, 3), (499, 3), (500, 0)] {
        let outcome = lab.sh(&format!("vramtrace check run.vram --max-peak {limit}B"));
        assert_eq!(outcome.status.code(), Some(code), "{}{}", outcome.stdout, outcome.stderr);
        assert_eq!(outcome.stdout.contains("overlapped"), code == 3, "{}", outcome.stdout);
    }
}

#[test]
fn the_bounds_outlive_their_events() {
    let lab = gated_lab();
    lab.sh("ROUNDS=300000 vramtrace record --max-size 1M -- ./overlaps frees_during_an_allocation")
        .succeeded();
    let report = lab.report("run.vram");
    known(&report["recordings"][0]["detail_from_seconds"]);
    assert_eq!(report["devices"][0]["peak_bounds"], json!({"lower_bytes": 300, "upper_bytes": 500}));
}

#[test]
fn the_peak_of_64_racing_threads_is_within_the_bounds() {
    let lab = Lab::with("overlaps");
    lab.record("./overlaps races").succeeded();
    let device = &lab.report("run.vram")["devices"][0];
    let bound = |name: &str| device["peak_bounds"][name].as_u64().or(device["peak_bytes"].as_u64()).unwrap();
    let truth = lab.take_books()["devices"][0]["peak_bytes"].as_u64().unwrap();
    // No thread has two blocks, but one's free and next allocation can both fall between two entries.
    let order = [bound("lower_bytes"), truth, bound("upper_bytes"), 128 << 20];
    assert!(order.is_sorted(), "{order:?}");
}

#[test]
fn threads_that_take_turns_have_an_exact_peak() {
    let lab = Lab::with("overlaps");
    lab.record("./overlaps takes_turns").succeeded();
    let device = &lab.report("run.vram")["devices"][0];
    assert_eq!((&device["peak_bytes"], device.get("peak_bounds")), (&json!(1 << 20), None));
    assert!(!lab.text("run.vram").contains("overlapped"));
}
