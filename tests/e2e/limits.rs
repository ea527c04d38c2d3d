//! The program runs short of host memory, descriptors or privileges.

use serde_json::json;

use crate::support::*;

fn lab_with_a_frugal_driver() -> Lab {
    let lab = Lab::new();
    lab.compile("frugal_driver.c", "libcuda.so.1", "-shared -fPIC -Wl,-soname,libcuda.so.1");
    lab.build("limits.c", "limits", "-w -Wl,-z,lazy");
    lab
}

/// Runs the scenario under `record` and with the linked recorder, and gives each outcome to `check`.
fn on_a_frugal_driver(scenario: &str, check: impl Fn(&Lab, &str)) {
    let lab = lab_with_a_frugal_driver();
    lab.build_with_recorder("limits.c", "limits_linked", "-w -Wl,-z,lazy");
    for command in ["vramtrace record -- ./limits", "./limits_linked"] {
        let outcome = lab.sh(&format!("rm -f run.vram; LD_LIBRARY_PATH=. {command} {scenario}")).succeeded();
        assert_eq!(outcome.stdout, "done\n");
        assert_eq!(outcome.stderr.matches("host memory").count(), 1, "{command}: {}", outcome.stderr);
        check(&lab, &outcome.stderr);
    }
}

fn assert_stopped(lab: &Lab, said: &str) {
    assert!(
        said.starts_with("vramtrace: recording stopped: the process is running out of host memory"),
        "{said}"
    );
    let report = lab.report("run.vram");
    assert_eq!(report["recordings"][0]["flaws"], json!([{"kind": "cut_short"}]));
    assert!(report["devices"][0]["allocations"].as_u64() > Some(0));
}

#[test]
fn a_tally_that_outgrows_the_memory_limit_stops_and_gives_its_memory_back() {
    on_a_frugal_driver("keeps_many_blocks", assert_stopped);
}

#[test]
fn record_leaves_most_of_a_small_limit_to_the_program() {
    let lab = lab_with_a_frugal_driver();
    let record = "vramtrace record -- ./limits has_a_limit_from_the_start";
    lab.sh(&format!("ulimit -s 8192; LD_LIBRARY_PATH=. {record}")).succeeded();
    assert_eq!(lab.report("run.vram")["devices"][0]["allocations"], 1);
}

#[test]
fn a_program_may_take_all_memory_at_once() {
    on_a_frugal_driver("takes_all_memory_at_once", assert_stopped);
}

#[test]
fn without_memory_for_a_session_none_begins() {
    on_a_frugal_driver("has_no_memory_from_the_start", |_, said| {
        assert!(said.contains("not recording"), "{said}")
    });
}

/// Asserts that the recording has rolled over, is within its cap and has every figure. Returns what was said.
#[track_caller]
fn flies_through(scenario: &str) -> String {
    let lab = Lab::new();
    lab.build("limits.c", "limits", "-w");
    let outcome = lab.sh(&format!("vramtrace record --simulate --max-size 1M -- ./limits {scenario}"));
    lab.sh("chmod u+w .").succeeded();
    let (said, report) = (outcome.succeeded().stderr, lab.report("run.vram"));
    let recording = &report["recordings"][0];
    assert_eq!(json!([recording["flaws"], report["complete"]]), json!([[], true]), "{said}");
    assert!(recording["detail_from_seconds"].is_f64());
    assert!(lab.path("run.vram").metadata().unwrap().len() < 1 << 20);
    assert_eq!(report["devices"][0]["live_sites"][0]["source_text"], "ALLOC(111);");
    assert_eq!(lab.snapshots(), ["run.vram"]);
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    said
}

#[test]
fn a_flight_recording_rolls_over_without_a_descriptor_or_a_privilege() {
    for scenario in ["has_no_descriptor_for_a_while", "drops_its_privileges"] {
        let said = flies_through(scenario);
        assert!(said.starts_with("vramtrace: recorded process"), "{said}");
    }
}

#[test]
fn a_file_that_has_to_be_opened_waits_for_a_descriptor() {
    for scenario in ["has_no_descriptor_at_first", "closes_the_file_and_has_no_descriptor"] {
        let said = flies_through(scenario);
        assert_eq!(said.matches("recording resumes once a file descriptor is free").count(), 1, "{said}");
    }
}
