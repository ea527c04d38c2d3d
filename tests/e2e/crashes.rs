//! What is in the file when the program dies.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use serde_json::json;
use vramtrace_format::Chunk;

use crate::support::*;

#[test]
fn all_but_the_last_100_ms_survive_sigkill_and_abort() {
    let lab = Lab::with("hold");
    for (ending, signal) in [("kill-soon", 9), ("abort-soon", 6)] {
        assert_eq!(lab.record(&format!("./hold 4096 {ending}")).status.signal(), Some(signal));
        let report = lab.report("run.vram");
        assert_eq!((&report["complete"], &report["devices"][0]["live_bytes"]), (&json!(false), &json!(4096)));
        assert!(lab.text("run.vram").contains("INCOMPLETE: the recording has no end"));
    }
}

#[test]
fn a_failed_allocation_is_in_the_file_when_the_call_returns() {
    let lab = Lab::with("hold");
    assert_eq!(lab.record("./hold 999000000000 kill").status.signal(), Some(9));
    let failure = &lab.report("run.vram")["devices"][0]["allocation_failures"][0];
    assert_eq!(failure["error"], "CUDA_ERROR_OUT_OF_MEMORY");
    assert_eq!(
        (&failure["line"], &failure["first_bytes"]),
        (&json!(line_of("hold.c", "held")), &json!(999_000_000_000u64))
    );
}

#[test]
fn names_are_there_when_record_is_killed_too() {
    let lab = Lab::with("hold");
    let mut command = lab.command("TMPDIR=$PWD exec vramtrace record --simulate -- ./hold 4096 wait");
    command.process_group(0);
    let mut recording = start_until_ready(command);
    eventually(|| {
        let has_header = std::fs::metadata(lab.path("run.vram")).is_ok_and(|file| file.len() > 16);
        has_header && lab.chunks("run.vram").iter().any(|chunk| matches!(chunk, Chunk::Names(_)))
    });
    lab.sh(&format!("kill -KILL -{} && rm hold hold.c", recording.id())).succeeded();
    assert_eq!(recording.wait().unwrap().signal(), Some(9));

    let site = &lab.report("run.vram")["devices"][0]["live_sites"][0];
    assert_eq!((&site["file"], &site["line"]), (&json!("hold.c"), &json!(line_of("hold.c", "held"))));
    assert!(site["source_text"].as_str().unwrap().starts_with("int result = cuMemAlloc_v2("));
}
