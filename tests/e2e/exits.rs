//! A signal handler may call `exit` whatever its thread was doing.

use std::ops::Range;

use serde_json::{Value, json};
use vramtrace_format::Chunk;

use crate::support::*;

const LAUNCHED: &str = "vramtrace record --simulate -- timeout -s KILL 60 ./exits";
const LINKED: &str = "vramtrace simulate -- timeout -s KILL 60 ./exits_linked";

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

/// Runs `program` once for each seed, and returns how many of the recordings are complete.
pub fn exit_at_any_moment(lab: &Lab, program: &str, seeds: Range<u32>) -> usize {
    // The launcher does not know of these files, and so spends no time on their names.
    let script = format!(
        "unset VRAMTRACE_SIM_BOOKS; for seed in $(seq {} {}); do \
            export SEED=$seed VRAMTRACE_RECORD_OUTPUT=$PWD/{program}-$seed.vram; \
            timeout -s KILL 60 ./{program} at_any_moment; status=$?; \
            [ $status = 7 ] || {{ echo seed $seed ended with $status; exit 1; }}; \
            [ ! -e run.vram ] || mv run.vram $VRAMTRACE_RECORD_OUTPUT; \
        done",
        seeds.start,
        seeds.end - 1
    );
    let launcher = if program == "exits" { "record --simulate" } else { "simulate" };
    lab.sh(&format!("vramtrace {launcher} -- sh -c '{script}'")).succeeded();
    let is_complete = |seed: &u32| {
        lab.chunks(&format!("{program}-{seed}.vram")).iter().any(|chunk| matches!(chunk, Chunk::End(_)))
    };
    seeds.filter(is_complete).count()
}

#[test]
fn the_exiting_thread_never_calls_malloc_and_the_file_is_whole() {
    let lab = lab();
    let scenarios = ["in_malloc", "on_a_thread_without_cuda"];
    for command in scenarios.iter().flat_map(|name| [LAUNCHED, LINKED].map(|way| format!("{way} {name}"))) {
        let (_, report) = run(&lab, &command);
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
    // The file may end between the last block's allocation and its free.
    let live_bytes = report["devices"][0]["live_bytes"].as_u64();
    assert!(report["complete"] == false && matches!(live_bytes, Some(111 | 119)), "{report:#}");
}

#[test]
fn calls_after_an_exit_from_inside_the_driver_make_the_file_incomplete() {
    let lab = Lab::new();
    lab.compile("interrupted_driver.c", "libcuda.so.1", "-shared -fPIC -Wl,-soname,libcuda.so.1");
    lab.build("exits.c", "exits", "-rdynamic -w -Wl,-rpath,.,-z,lazy");
    let (_, report) = run(&lab, "vramtrace record -- ./exits in_the_driver");
    assert_eq!(json!([report["complete"], report["devices"][0]["live_bytes"]]), json!([true, 111]));

    let (said, report) = run(&lab, "vramtrace record -- ./exits in_the_driver_and_frees_at_exit");
    assert!(said.starts_with("vramtrace: the program exits from inside a CUDA call"), "{said}");
    assert_eq!(report["recordings"][0]["flaws"], json!([{"kind": "cut_short"}]));
}

#[test]
fn a_signal_at_any_moment_ends_the_program() {
    let lab = lab();
    assert!(exit_at_any_moment(&lab, "exits", 0..30) >= 28);
    assert!(exit_at_any_moment(&lab, "exits_linked", 0..6) > 0);
}
