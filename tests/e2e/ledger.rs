//! The ledger and the cross-check, against the simulator's books.

use serde_json::{Value, json};

use crate::support::*;

const MIB: i64 = 1 << 20;

/// Records a scenario beside a neighbour, on the second card, and returns the report and the books.
fn record(environment: &str, scenario: &str) -> (Lab, Value, Value) {
    let lab = Lab::new();
    lab.build("ledger.c", "ledger", "-rdynamic");
    lab.build("hold.c", "hold", "");
    let machine = "VRAMTRACE_SIM_MACHINE=machine CUDA_VISIBLE_DEVICES=1";
    let mut neighbour = start_until_ready(
        lab.command(&format!("{machine} exec vramtrace simulate -- ./hold 1000000000 wait")),
    );
    lab.sh(&format!("{machine} {environment} vramtrace record --simulate -- ./ledger {scenario} </dev/null"))
        .succeeded();
    let (report, books) = (lab.report("run.vram"), lab.take_books());
    neighbour.wait().unwrap();
    (lab, report, books)
}

/// NVML then starts after the context is made, unless the machine is very busy. If it has no figure for the
/// process either, the context cannot be told from the neighbour.
fn has_missed_the_context(ledger: &Value) -> bool {
    std::env::var_os("VRAMTRACE_SIM_AWKWARD").is_some() && ledger["process_basis"] == "unknown"
}

fn line<'a>(ledger: &'a Value, name: &str) -> &'a Value {
    list(&ledger["lines"]).iter().find(|line| line["name"] == name).unwrap()
}

#[test]
fn each_line_matches_the_books_in_each_environment() {
    let everything = [
        "live_allocations",
        "rounding",
        "pool_idle",
        "graph_memory",
        "contexts",
        "driver_reserved",
        "other_processes",
        "unexplained",
    ];
    let environments: [(&str, &str, &[&str]); 10] = [
        ("", "measured", &[]),
        ("mig", "measured", &[]),
        ("r535", "measured", &[]),
        ("host-pids", "inferred", &[]),
        ("zero-bytes", "inferred", &[]),
        ("wsl2", "inferred", &[]),
        ("mps", "inferred", &[]),
        ("gb10", "measured", &everything[5..7]),
        ("jetson", "unknown", &everything[4..]),
        ("absent", "unknown", &everything[4..]),
    ];
    for (environment, basis, unknown) in environments {
        let (lab, report, books) = record(
            &format!("VRAMTRACE_SIM_NVML={environment} VRAMTRACE_SIM_HIDDEN_PER_LAUNCH=6291456"),
            "every_line",
        );
        let ledger = &report["devices"][0]["end_ledger"];
        let (basis, unknown) = match basis {
            "inferred" if has_missed_the_context(ledger) => ("unknown", &["contexts", "other_processes"][..]),
            _ => (basis, unknown),
        };
        assert_eq!(ledger["process_basis"], basis, "{environment}");
        for name in everything {
            let (found, truth) =
                (line(ledger, name)["bytes"].as_i64(), books["ledgers"][0][name].as_i64().unwrap());
            assert!(truth > 2 * MIB, "the scenario leaves {name} empty");
            assert_eq!(found.is_none(), unknown.contains(&name), "{name} in {environment}");
            assert!(
                found.is_none_or(|found| (found - truth).abs() <= 2 * MIB),
                "{name} in {environment}: {found:?}, not {truth}"
            );
        }
        let sum: Option<i64> = list(&ledger["lines"]).iter().map(|line| line["bytes"].as_i64()).sum();
        let card = ledger["nvml_bytes"].as_i64();
        assert_eq!(sum, card.filter(|_| unknown.is_empty()), "{environment}");
        assert_eq!(card.is_none(), unknown.contains(&"driver_reserved"), "{environment}");
        assert_eq!(lab.text("run.vram").contains("the card, by NVML unknown"), card.is_none());
        if card.is_some() {
            assert_eq!(line(ledger, "managed")["bytes"], 50 * MIB, "{environment}");
        }
    }
}

#[test]
fn memory_hidden_from_the_hooks_is_unexplained_growth() {
    for environment in ["", "wsl2"] {
        let (lab, report, _) = record(
            &format!("VRAMTRACE_SIM_NVML={environment} VRAMTRACE_SIM_HIDDEN_PER_LAUNCH=6291456"),
            "requests",
        );
        assert_eq!(finding_kinds(&report)[0], "unexplained_growth");
        assert!(!finding_kinds(&report).contains(&"no_leaks") && !lab.text("run.vram").contains("No leaks"));
        let ledger = &report["devices"][0]["end_ledger"];
        assert_eq!(
            [line(ledger, "unexplained"), line(ledger, "contexts")].map(|line| line["bytes"].as_i64()),
            [Some(360 * MIB), (!has_missed_the_context(ledger)).then_some(256 * MIB)]
        );
    }
}

#[test]
fn skew_between_readings_and_events_is_no_finding() {
    let (_, report, _) = record("", "never_quiet");
    // Its pool really does shrink and regrow.
    let kinds = Vec::from_iter(finding_kinds(&report).into_iter().filter(|kind| *kind != "pool_churn"));
    assert_eq!(kinds, ["no_leaks", "peak"], "{:#}", report["findings"]);
    assert_eq!(line(&report["devices"][0]["peak_ledger"], "unexplained")["bytes"], 0);
}

#[test]
fn nvml_confirms_a_leak_where_it_can() {
    for (environment, confirmation) in [("", "confirmed"), ("absent", "unknown")] {
        let (_, report, _) = record(&format!("VRAMTRACE_SIM_NVML={environment}"), "leaks_at_an_even_rate");
        let leak = &report["devices"][0]["leaks"][0];
        assert_eq!((&leak["nvml"], &leak["bytes"]), (&json!(confirmation), &json!(480 * MIB)));
        let rate = leak["bytes_per_second"].as_f64().unwrap();
        let overall = 480.0 * MIB as f64
            / (leak["to_seconds"].as_f64().unwrap() - leak["from_seconds"].as_f64().unwrap());
        assert!((rate / overall - 1.0).abs() < 0.1);
        let room = rate * leak["seconds_until_full"].as_f64().unwrap() / f64::from(1 << 30);
        assert!((76.0..79.0).contains(&room), "{room}");
    }
}

#[test]
fn sampling_breaks_no_capture_resets_no_mark_and_keeps_no_context() {
    let (_, report, _) = record("", "is_not_disturbed");
    assert_eq!(report["devices"][0]["peak_reserved_bytes"], 1 << 30);
}

#[test]
fn processes_are_listed_rarely_where_that_is_costly() {
    let (_, report, books) = record("VRAMTRACE_SIM_NVML=slow", "leaks");
    // Two at the context's creation and one at exit, then one for each 200 times that one takes.
    let allowed = 4.0 + report["recordings"][0]["duration_seconds"].as_f64().unwrap() / 1.8;
    assert!(
        (1.0..=allowed).contains(&books["nvml_listings"].as_f64().unwrap()),
        "{}",
        books["nvml_listings"]
    );
}
