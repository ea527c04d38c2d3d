//! Leak verdicts on a few live runs, from the program's calls to the report's JSON. The method
//! itself is tested on synthetic events, in `crates/analysis/tests/verdicts`.

use serde_json::{Value, json};
use vramtrace_format::{Chunk, GpuWork};

use crate::support::*;

/// Records a scenario, and asserts that the report accuses `leaking_lines` and nothing else.
#[track_caller]
fn record(lab: &Lab, scenario: &str, leaking_lines: &[u64]) -> Value {
    let outcome = lab.sh(&format!("exec vramtrace record --simulate -- ./verdicts {scenario} 1"));
    assert_eq!(outcome.status.success(), scenario != "killed", "{}", outcome.stderr);
    let report = lab.report("run.vram");
    let leaks = list(&report["devices"]).iter().flat_map(|device| list(&device["leaks"]));
    let growing = leaks.filter(|leak| leak["verdict"] == "growing");
    assert_eq!(Vec::from_iter(growing.map(|leak| leak["line"].as_u64().unwrap())), leaking_lines);
    let kinds = finding_kinds(&report);
    assert!(!kinds.iter().any(|kind| kind.ends_with("growth")), "{kinds:?}");
    assert_eq!(kinds.iter().filter(|kind| **kind == "leak").count(), leaking_lines.len(), "{kinds:?}");
    report
}

/// The one leak of a leaking scenario.
#[track_caller]
fn leak_of(scenario: &str) -> Value {
    let report = record(&Lab::with("verdicts"), scenario, &[line_of("verdicts.c", scenario)]);
    report["devices"][0]["leaks"][0].clone()
}

/// The verdict on the line that is marked with the verdict it should get.
#[track_caller]
fn assert_verdict(sites: &Value, verdict: &str) {
    let site = list(sites).iter().find(|site| site["line"] == line_of("verdicts.c", verdict));
    assert_eq!(site.map(|site| &site["verdict"]), Some(&json!(verdict)), "{sites:#}");
}

#[test]
fn a_leak_that_is_dropped_at_exit_names_its_holder() {
    let leak = leak_of("map_dropped_at_exit");
    assert_eq!(
        (&leak["held_by"]["line"], &leak["never_freed"]),
        (&json!(line_of("verdicts.c", "holder")), &json!(null))
    );
}

#[test]
fn a_leak_that_is_never_freed_names_where_the_other_blocks_were() {
    let leak = leak_of("rare_error_path");
    assert_eq!(leak["siblings_freed_by"]["line"], line_of("verdicts.c", "sibling"));
    assert!(
        leak["never_freed"]["oldest_seconds"].as_f64() > leak["never_freed"]["youngest_seconds"].as_f64()
    );
}

/// The simulator's pool fragments under this traffic, which a synthetic run's never does.
#[test]
fn a_leak_of_bytes_is_found_beside_gigabytes_that_come_and_go() {
    let leak = leak_of("slow_under_noise");
    assert_eq!(leak["bytes"], 256 * leak["count"].as_u64().unwrap());
}

#[test]
fn a_leak_is_found_in_a_program_that_was_killed() {
    assert!(leak_of("killed")["never_freed"].is_object());
}

#[test]
fn healthy_programs_are_cleared() {
    for (scenario, verdict) in [
        ("lru_cache", Some("plateau")),
        ("workspace_doubles_then_settles", Some("one-off")),
        ("sessions_of_any_length", None),
    ] {
        let report = record(&Lab::with("verdicts"), scenario, &[]);
        assert!(finding_kinds(&report).contains(&"no_leaks"), "{scenario}");
        if let Some(verdict) = verdict {
            assert_verdict(&report["devices"][0]["settled"], verdict);
        }
    }
}

#[test]
fn a_run_that_is_too_short_says_what_would_settle_it() {
    let lab = Lab::with("verdicts");
    let report = record(&lab, "three_requests", &[]);
    assert_verdict(&report["devices"][0]["leaks"], "inconclusive");
    assert!(!finding_kinds(&report).contains(&"no_leaks"));
    assert!(lab.text("run.vram").contains("Next: Record for longer, until its growth is spread over"));
}

#[test]
fn launches_are_work_so_a_program_that_never_frees_can_pass() {
    let lab = Lab::with("in_place");
    lab.record("./in_place").succeeded();
    let mut summaries = lab
        .chunks("run.vram")
        .into_iter()
        .filter_map(|chunk| if let Chunk::Checkpoint(last) = chunk { Some(last.summary) } else { None });
    let counted = summaries.next_back().unwrap().work.gpu;
    assert_eq!(
        counted,
        GpuWork { graph_launches: 0, launches: 250 * 24 * 3, copies: 250 * 24, synchronisations: 250 }
    );

    let report = lab.report("run.vram");
    let pool = &report["devices"][0]["settled"][0];
    assert_eq!((&pool["line"], &pool["verdict"]), (&json!(line_of("in_place.c", "pool")), &json!("plateau")));
    assert!(
        lab.text("run.vram").contains("1. No leaks among 24 allocations and 18,000 kernel or graph launches")
    );
    lab.sh("vramtrace check --no-leaks run.vram").succeeded();
}

#[test]
fn a_run_that_failed_says_so_and_is_not_cleared() {
    let lab = Lab::with("in_place");
    for (ending, how) in [("exit 7", "exited with 7"), ("kill -SEGV $$", "was killed by signal 11")] {
        lab.record(&format!("sh -c './in_place; {ending}'"));
        let file = lab.snapshots().pop().unwrap();
        assert_eq!(finding_kinds(&lab.report(&file)), ["run_failed", "peak"]);
        assert!(lab.text(&file).contains(&format!("The program failed: it {how}.")));
        assert_eq!(lab.sh(&format!("vramtrace check --no-leaks {file}")).status.code(), Some(3));
        std::fs::remove_file(lab.path(&file)).unwrap();
    }
}
