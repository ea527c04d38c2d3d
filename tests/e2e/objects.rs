//! What can leak beside plain blocks: events, green contexts, pools, virtual memory handles, graph nodes and imports.

use serde_json::{Value, json};

use crate::support::*;

const SOURCE: &str = "objects.c";

fn record(arguments: &str) -> (Lab, Value) {
    let lab = Lab::with("objects");
    lab.record(&format!("./objects {arguments}")).succeeded();
    let report = lab.report("run.vram");
    assert_eq!(report["complete"], true, "{:#}", report["recordings"][0]["flaws"]);
    (lab, report)
}

/// How many of a kind were created, and how many were live at the end.
fn counts(report: &Value, kind: &str) -> Value {
    let of_kind = list(&report["recordings"][0]["objects"]).iter().find(|objects| objects["kind"] == kind);
    of_kind.map_or(Value::Null, |objects| json!([objects["created"], objects["live"]]))
}

#[track_caller]
fn assert_clean(lab: &Lab, report: &Value) {
    assert_eq!(finding_kinds(report), ["no_leaks", "peak"], "{}", lab.text("run.vram"));
    lab.sh("vramtrace check run.vram --no-leaks").succeeded();
}

/// The report has one finding beside the peak, which is at the marked line. Returns its words.
#[track_caller]
fn assert_one_leak(lab: &Lab, report: &Value, kind: &str, mark: &str) -> String {
    assert_eq!(finding_kinds(report), [kind, "peak"], "{}", lab.text("run.vram"));
    assert_eq!(report["findings"][0]["site"]["line"], line_of(SOURCE, mark));
    assert_eq!(lab.sh("vramtrace check run.vram --no-leaks").status.code(), Some(1));
    report["findings"][0].to_string()
}

#[test]
fn events_leak_only_if_they_are_not_destroyed() {
    let (lab, report) = record("events");
    assert_eq!(counts(&report, "event"), json!([120 * 51, 0]));
    assert_clean(&lab, &report);

    let (lab, report) = record("events leak");
    assert_eq!(counts(&report, "event"), json!([120 * 51, 120]));
    assert!(assert_one_leak(&lab, &report, "object_growth", "event").contains("creating events"));
}

#[test]
fn the_events_that_come_with_leaked_blocks_are_no_second_finding() {
    let (lab, report) = record("tracked_blocks");
    assert_one_leak(&lab, &report, "leak", "tracked");
}

#[test]
fn green_contexts_leak_only_if_they_are_not_destroyed() {
    let (lab, report) = record("green_contexts");
    assert_eq!(
        [counts(&report, "context"), counts(&report, "green_context")],
        [json!([1, 1]), json!([120, 0])]
    );
    assert_clean(&lab, &report);

    let (lab, report) = record("green_contexts leak");
    assert_eq!(counts(&report, "context"), json!([1, 1]));
    assert!(assert_one_leak(&lab, &report, "object_growth", "green").contains("creating green contexts"));
}

#[test]
fn pools_leak_only_if_they_are_not_destroyed() {
    let (lab, report) = record("pools");
    assert_eq!(counts(&report, "memory_pool"), json!([120, 0]));
    assert_clean(&lab, &report);

    let (lab, report) = record("pools leak");
    assert_eq!(counts(&report, "memory_pool"), json!([120, 120]));
    assert!(assert_one_leak(&lab, &report, "object_growth", "pool").contains("creating memory pools"));
}

#[test]
fn green_contexts_are_parts_of_the_primary_context_and_the_last_takes_it_along() {
    let (lab, report) = record("green_partitions leak");
    assert_eq!(
        [counts(&report, "context"), counts(&report, "green_context")],
        [json!([1, 1]), json!([8, 8])]
    );
    assert_eq!(finding_kinds(&report), ["no_leaks", "peak"]);
    let lines = list(&report["devices"][0]["end_ledger"]["lines"]);
    let contexts = lines.iter().find(|line| line["name"] == "contexts").unwrap();
    assert_eq!(contexts["bytes"], *known(&lab.take_books()["ledgers"][0]["contexts"]));

    let (lab, report) = record("green_partitions");
    assert_eq!(
        [counts(&report, "context"), counts(&report, "green_context")],
        [json!([1, 0]), json!([8, 0])]
    );
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn a_handle_that_is_unmapped_and_never_released_is_named_as_that() {
    let (lab, report) = record("handles");
    assert_clean(&lab, &report);

    let (lab, report) = record("handles leak");
    assert_eq!(counts(&report, "unmapped_handle"), json!([120, 120]));
    assert!(assert_one_leak(&lab, &report, "leak", "handle").contains("Call cuMemRelease"));
}

#[test]
fn the_memory_nodes_of_the_generic_call_are_counted() {
    let (lab, report) = record("graph_nodes");
    let device = &report["devices"][0];
    assert_eq!([&device["peak_bytes"], &device["live_bytes"]], [4098u64 << 20, 3074 << 20]);
    assert_eq!(device["live_sites"][0]["line"], line_of(SOURCE, "node"));
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
}

#[test]
fn a_declined_fabric_handle_is_a_probe_unless_the_program_gives_up() {
    let (lab, report) = record("fabric_probe");
    let [device] = list(&report["devices"]) else { panic!("{}", lab.text("run.vram")) };
    assert_eq!([&device["index"], &device["failed_allocations"], &device["probes"][0]["count"]], [1, 0, 3]);
    assert_eq!(device["probes"][0]["line"], line_of(SOURCE, "probe"));
    assert_clean(&lab, &report);

    let device = &record("fabric_probe leak").1["devices"][0];
    assert_eq!(
        ([&device["index"], &device["failed_allocations"]], list(&device["probes"]).len()),
        ([&json!(1); 2], 0)
    );
}

#[test]
fn imports_that_are_never_closed_leak_and_keep_the_exporters_freed_memory_on_the_card() {
    let import = |mode: &str| {
        let lab = Lab::with("objects");
        let card = "--gpu-memory 8GiB";
        lab.sh(&format!(
            "export VRAMTRACE_SIM_MACHINE=machine; mkfifo asks; vramtrace record --simulate {card} -o exporter.vram -- ./objects exporter < asks |
             vramtrace record --simulate {card} -- sh -c 'exec ./objects importer {mode} > asks'"
        ))
        .succeeded();
        let report = lab.report("run.vram");
        (lab, report)
    };
    let (lab, report) = import("");
    assert_eq!(finding_kinds(&report)[0], "no_leaks", "{}", lab.text("run.vram"));

    let (lab, report) = import("leak");
    assert_eq!(finding_kinds(&report), ["out_of_memory", "leak", "peak"], "{}", lab.text("run.vram"));
    let of_exporter = lab.report("exporter.vram");
    assert!(!of_exporter["findings"].to_string().contains("unexplained"), "{}", lab.text("exporter.vram"));
    let (leak, shortage) = (&report["imported"][0]["leaks"][0], &report["devices"][0]["out_of_memory"][0]);
    assert_eq!([&leak["verdict"], &shortage["cause"]], ["growing", "leak"]);
    assert_eq!([&leak["line"], &shortage["cause_site"]["line"]], [line_of(SOURCE, "import"); 2]);
    assert_eq!(report["imported"][0]["live_bytes"], (120u64 * 32) << 20);
    assert_eq!(lab.sh("vramtrace check run.vram --no-leaks").status.code(), Some(1));
}

#[test]
fn imports_of_unknown_size_are_judged_by_their_number() {
    let lab = Lab::new();
    lab.sh("mkdir odd").succeeded();
    lab.compile("odd_driver.c", "odd/libcuda.so.1", "-shared -fPIC -DBASE=0x10000");
    lab.compile("odd_driver_user.c", "user", "");
    for (scenario, leaks) in [("closed-imports", false), ("open-imports", true)] {
        lab.sh(&format!("vramtrace record -- ./user {scenario} odd/libcuda.so.1")).succeeded();
        let (report, text) = (lab.report("run.vram"), lab.text("run.vram"));
        assert_eq!(text.contains("keeps importing memory and not closing it"), leaks, "{text}");
        assert!(!leaks || !finding_kinds(&report).contains(&"no_leaks"));
        assert_eq!(lab.sh("vramtrace check run.vram --no-leaks").status.code() == Some(1), leaks);
        assert_eq!(report["imported"][0]["live_bytes"], Value::Null);
    }
}
