//! A signal handler may call `exit` whatever its thread was doing.

use serde_json::{Value, json};

use crate::support::*;

pub const LAUNCHED: &str = "vramtrace record --simulate -- timeout -s KILL 60 ./exits";
pub const LINKED: &str = "vramtrace simulate -- timeout -s KILL 60 ./exits_linked";

pub fn lab() -> Lab {
    let lab = Lab::new();
    lab.build("exits.c", "exits", "-rdynamic -w");
    lab.build_with_recorder("exits.c", "exits_linked", "-rdynamic -w");
    lab
}

/// Asserts that the program ended by its own `exit`, and returns what was said and the report.
#[track_caller]
fn run(lab: &Lab, command: &str) -> (String, Value) {
    // To write its books, the simulator allocates.
    let outcome = lab.sh(&format!("rm -f run.vram; unset VRAMTRACE_SIM_BOOKS; {command}"));
    assert_eq!(outcome.status.code(), Some(7), "{command}: {}", outcome.stderr);
    (outcome.stderr, lab.report("run.vram"))
}

/// Returns how many of the recordings are complete.
pub fn exit_at_any_moment(lab: &Lab, command: &str, seeds: impl Iterator<Item = u32>) -> usize {
    let is_complete = |seed: &u32| {
        let (_, report) = run(lab, &format!("SEED={seed} {command} at_any_moment"));
        let is_complete = report["complete"] == true;
        let live = report["devices"][0]["live_bytes"].as_u64();
        assert!(!is_complete || matches!(live, Some(111 | 119)), "seed {seed}: {live:?} bytes are live");
        is_complete
    };
    seeds.filter(is_complete).count()
}

#[test]
fn the_exiting_thread_never_calls_malloc_and_the_file_is_whole() {
    let lab = lab();
    for command in [LAUNCHED, LINKED] {
        let (_, report) = run(&lab, &format!("{command} in_malloc"));
        let device = &report["devices"][0];
        assert_eq!(
            json!([report["complete"], device["allocations"], device["live_bytes"]]),
            json!([true, 3, 111])
        );
    }
    assert_eq!(run(&lab, &format!("{LINKED} before_using_cuda")).1["complete"], true);
}

#[test]
fn when_no_thread_can_call_malloc_only_the_linked_recorder_loses_its_end() {
    let lab = lab();
    let (_, report) = run(&lab, &format!("{LAUNCHED} in_the_only_arena"));
    assert_eq!(json!([report["complete"], report["devices"][0]["allocations"]]), json!([true, 3]));

    let (said, report) = run(&lab, &format!("{LINKED} in_the_only_arena"));
    assert_eq!(said, "vramtrace: the recorder's threads are held up: the end of the recording is lost\n");
    assert_eq!(json!([report["complete"], report["devices"][0]["live_bytes"]]), json!([false, 111]));
}

#[test]
fn a_signal_at_any_moment_ends_the_program() {
    let lab = lab();
    assert!(exit_at_any_moment(&lab, LAUNCHED, 0..20) >= 18);
    assert!(exit_at_any_moment(&lab, LINKED, 0..6) > 0);
}
