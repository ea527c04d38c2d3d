//! Leak verdicts on programs whose truth is known. `VRAMTRACE_TEST_SEEDS=50` tries more seeds.

use serde_json::{Value, json};

use crate::support::*;

const LEAKING: [&str; 20] = [
    "forgotten",
    "nothing_but_the_leak",
    "map_dropped_at_exit",
    "work_after_the_drop",
    "rare_error_path",
    "starting_late",
    "slow_under_noise",
    "same_line_as_gigabytes",
    "same_line_as_the_weights",
    "once_per_reload",
    "whole_model_per_reload",
    "regrown_history",
    "two_together",
    "beside_a_cache",
    "in_bursts",
    "then_idle",
    "killed",
    "on_the_second_gpu",
    "queue_backs_up",
    "fills_the_card_and_lives_on",
];

const HEALTHY: [&str; 19] = [
    "steady",
    "weights_never_freed",
    "slow_load",
    "load_and_exit",
    "reloads_cleanly",
    "lru_cache",
    "fifo_cache_that_fills_slowly",
    "cache_by_shape",
    "kv_regrown_within_requests",
    "kv_paged_within_requests",
    "one_long_request",
    "workspace_doubles_then_settles",
    "workspace_for_the_largest_request",
    "bursts",
    "idle_pool",
    "sessions_of_any_length",
    "second_model_loaded_midway",
    "results_gathered_at_the_end",
    "last_request_is_the_longest",
];

fn run(lab: &Lab, scenario: &str, seed: u32) -> Value {
    let outcome =
        lab.sh(&format!("rm -f run.vram; exec vramtrace record --simulate -- ./verdicts {scenario} {seed}"));
    assert!(outcome.status.success() || scenario == "killed", "{}", outcome.stderr);
    lab.report("run.vram")
}

fn check_table(scenarios: &[&str]) {
    let lab = Lab::with("verdicts");
    let seeds = std::env::var("VRAMTRACE_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    let mut mistakes = Vec::new();
    for (position, scenario) in scenarios.iter().enumerate() {
        for seed in (0..seeds).map(|round| round * 100 + position as u32) {
            let report = run(&lab, scenario, seed);
            let leaks = list(&report["devices"]).iter().flat_map(|device| list(&device["leaks"]));
            let mut found: Vec<_> = leaks
                .filter(|leak| leak["verdict"] == "growing")
                .map(|leak| leak["line"].as_u64().unwrap())
                .collect();
            found.sort();
            let alarms = finding_kinds(&report).iter().filter(|kind| kind.ends_with("growth")).count();
            if found != lines_of("verdicts.c", scenario) || alarms > 0 {
                mistakes.push(format!(
                    "{scenario} {seed}: lines {found:?}, findings {:?}",
                    finding_kinds(&report)
                ));
            }
        }
    }
    assert!(mistakes.is_empty(), "{mistakes:#?}");
}

#[test]
fn every_leak_is_found_at_its_line() {
    assert!(LEAKING.iter().all(|scenario| !lines_of("verdicts.c", scenario).is_empty()));
    check_table(&LEAKING);
}

#[test]
fn no_healthy_program_raises_an_alarm() {
    check_table(&HEALTHY);
}

#[test]
fn each_verdict_is_given() {
    let lab = Lab::with("verdicts");
    for (scenario, field, verdict) in [
        ("lru_cache", "settled", "plateau"),
        ("workspace_doubles_then_settles", "settled", "one-off"),
        ("three_requests", "leaks", "inconclusive"),
    ] {
        let report = run(&lab, scenario, 1);
        let site = list(&report["devices"][0][field])
            .iter()
            .find(|site| site["line"] == line_of("verdicts.c", verdict));
        assert_eq!(site.map(|site| &site["verdict"]), Some(&json!(verdict)), "{scenario}");
        assert_eq!(finding_kinds(&report).contains(&"no_leaks"), field == "settled", "{scenario}");
    }
    assert!(lab.text("run.vram").contains("Next: Record until it has happened at least five times."));
}

#[test]
fn a_leak_names_who_held_it() {
    let lab = Lab::with("verdicts");
    let leak = |scenario| run(&lab, scenario, 1)["devices"][0]["leaks"][0].clone();
    let dropped = leak("map_dropped_at_exit");
    assert_eq!(
        (&dropped["held_by"]["line"], &dropped["never_freed"]),
        (&json!(line_of("verdicts.c", "holder")), &json!(null))
    );
    let forgotten = leak("rare_error_path");
    assert_eq!(forgotten["siblings_freed_by"]["line"], line_of("verdicts.c", "sibling"));
    assert!(
        forgotten["never_freed"]["oldest_seconds"].as_f64()
            > forgotten["never_freed"]["youngest_seconds"].as_f64()
    );
}

#[test]
fn sites_that_grow_together_are_one_finding() {
    let report = run(&Lab::with("verdicts"), "two_together", 1);
    assert_eq!(finding_kinds(&report).iter().filter(|kind| **kind == "leak").count(), 1);
}
