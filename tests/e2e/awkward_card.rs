//! What a real card does to the sampler, the ledger and `check`, on the simulator with those habits.

use serde_json::{Value, json};

use crate::support::*;

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const HIDDEN_LEAK: &str = "VRAMTRACE_SIM_HIDDEN_PER_LAUNCH=2097152";

struct Recorded {
    lab: Lab,
    report: Value,
}

impl Recorded {
    fn with(environment: &str, flags: &str, scenario: &str) -> Self {
        let lab = Lab::with("awkward_card");
        lab.sh(&format!("{environment} vramtrace record --simulate {flags} -- ./awkward_card {scenario}"))
            .succeeded();
        Self { report: lab.report("run.vram"), lab }
    }

    fn awkward(environment: &str, scenario: &str) -> Self {
        Self::with(environment, "--awkward", scenario)
    }

    /// `None` if the last ledger has no such line, or its size is unknown.
    fn line(&self, name: &str) -> Option<i64> {
        let lines = list(&self.report["devices"][0]["end_ledger"]["lines"]);
        lines.iter().find(|line| line["name"] == name)?["bytes"].as_i64()
    }

    #[track_caller]
    fn assert_verdict(&self, first_finding: &str, check_exits_with: i32) {
        let (text, check) =
            (self.lab.sh("vramtrace report run.vram").stdout, self.lab.sh("vramtrace check run.vram"));
        assert_eq!(finding_kinds(&self.report)[0], first_finding, "{text}");
        assert_eq!(check.status.code(), Some(check_exits_with), "{}\n{text}", check.stdout);
    }
}

#[test]
fn a_hidden_leak_fails_the_check_however_slow_the_process_list() {
    for slow in ["VRAMTRACE_SIM_NVML=slow", "VRAMTRACE_SIM_AWKWARD=1"] {
        Recorded::with(&format!("{slow} {HIDDEN_LEAK}"), "", "serves")
            .assert_verdict("unexplained_growth", 1);
    }
}

#[test]
fn a_neighbour_that_grows_between_slow_lists_is_no_finding() {
    let run = Recorded::awkward("", "serves_beside_a_neighbour");
    run.assert_verdict("no_leaks", 0);
    assert!(run.line("other_processes") > Some(256 * MIB) && run.line("unexplained") == Some(0));
}

#[test]
fn a_card_that_moves_during_the_first_listing_is_still_split() {
    let healthy = Recorded::awkward("", "serves_beside_a_restless_neighbour");
    healthy.assert_verdict("no_leaks", 0);
    // What the neighbour gained before the first listing that was kept cannot be told from the process's own.
    let unexplained = healthy.line("unexplained").unwrap();
    assert!((0..8 * MIB).contains(&unexplained), "{unexplained}");
    assert_eq!(healthy.line("contexts"), Some(256 * MIB - unexplained));
    Recorded::awkward(HIDDEN_LEAK, "serves_beside_a_restless_neighbour")
        .assert_verdict("unexplained_growth", 1);
}

#[test]
fn a_figure_that_may_be_a_neighbours_proves_no_breach() {
    let run = Recorded::with("VRAMTRACE_SIM_NVML=wsl2", "", "serves_beside_a_neighbour");
    run.assert_verdict("unexplained_growth", 3);
    assert!(run.lab.text("run.vram").contains("another process may be the one that grows"));
}

#[test]
fn a_context_that_is_older_than_nvml_is_not_another_process() {
    let run = Recorded::awkward("VRAMTRACE_SIM_NVML=host-pids", "serves");
    run.assert_verdict("no_leaks", 0);
    // On a busy machine NVML can win the race after all.
    let lines = ["contexts", "other_processes"].map(|name| run.line(name));
    assert!(lines == [None; 2] || lines == [Some(256 * MIB), Some(0)], "{lines:?}");
    assert_eq!(run.lab.text("run.vram").contains("together they take 256.00 MiB"), lines[0].is_none());

    Recorded::awkward(&format!("VRAMTRACE_SIM_NVML=host-pids {HIDDEN_LEAK}"), "serves")
        .assert_verdict("unexplained_growth", 3);
}

#[test]
fn code_that_is_loaded_once_has_a_line_of_its_own() {
    for (scenario, pieces) in [("kernels_load_at_first_use", 1 + 30), ("compiles_for_each_shape", 50 + 50)] {
        let run = Recorded::awkward("", scenario);
        run.assert_verdict("no_leaks", 0);
        assert_eq!(
            [run.line("code"), run.line("unexplained")],
            [Some(pieces * 2 * MIB), Some(0)],
            "{scenario}"
        );
        assert_eq!(run.lab.take_books()["ledgers"][0]["code"], pieces * 2 * MIB);
    }
}

#[test]
fn the_same_code_loaded_for_ever_is_one_finding() {
    let run = Recorded::awkward("", "compiles_the_same_again");
    run.assert_verdict("object_growth", 1);
    assert_eq!(finding_kinds(&run.report), ["object_growth", "peak"]);
    let sentence = format!(
        "awkward_card.c:{} keeps loading code that is already loaded: 94",
        line_of("awkward_card.c", "load")
    );
    assert!(run.lab.text("run.vram").contains(&sentence), "{}", run.lab.text("run.vram"));
}

#[test]
fn code_does_not_excuse_a_leak_beside_it() {
    Recorded::awkward("", "unloads_after_use").assert_verdict("no_leaks", 0);
    for scenario in ["kernels_load_at_first_use", "unloads_after_use"] {
        Recorded::awkward(HIDDEN_LEAK, scenario).assert_verdict("unexplained_growth", 1);
    }
}

#[test]
fn managed_memory_is_the_programs_own_and_is_shown_apart() {
    for (environment, card, on_card) in [
        ("VRAMTRACE_SIM_AWKWARD=1", "80GiB", 9 * GIB),
        ("VRAMTRACE_SIM_NVML=host-pids", "80GiB", 9 * GIB),
        ("VRAMTRACE_SIM_NVML=wsl2", "80GiB", 9 * GIB),
        // What is left beside the driver, the context and the pool.
        ("", "4GiB", 3 * GIB - (64 + 256 + 32) * MIB),
    ] {
        let run = Recorded::with(environment, &format!("--card {card}"), "manages");
        // So much that comes after warm-up is a finding. The card's figures must add none.
        let kinds: Vec<_> = list(&run.report["findings"]).iter().map(|finding| &finding["kind"]).collect();
        assert_eq!(kinds, ["inconclusive", "peak"]);
        let lines =
            ["managed", "live_allocations", "other_processes", "unexplained"].map(|name| run.line(name));
        assert_eq!(lines, [on_card, GIB, 0, 0].map(Some), "{environment}");
        let managed = &run.report["devices"][0]["managed"];
        assert_eq!(
            json!([managed["at_peak_bytes"], managed["peak_without_bytes"]]),
            json!([9 * GIB, GIB + 8 * MIB])
        );
        let mut sites: Vec<_> =
            list(&managed["peak_sites"]).iter().flat_map(|site| site["line"].as_u64()).collect();
        sites.sort();
        assert_eq!(sites, lines_of("awkward_card.c", "managed"));
        assert!(run.lab.text("run.vram").contains("9.00 GiB of the peak was managed memory"));
    }
}

#[test]
fn a_simulated_card_offers_what_the_real_one_does() {
    for (card, offered) in [("a100-80gb", "79.15"), ("b200", "178.35")] {
        let lab = Lab::with("hold");
        lab.sh(&format!("vramtrace record --simulate --card {card} -- ./hold 100")).succeeded();
        let capacity = lab.report("run.vram")["devices"][0]["capacity_bytes"].as_f64().unwrap();
        assert_eq!(format!("{:.2}", capacity / GIB as f64), offered);
    }
}

/// This program runs itself again, so that a test that is added there is covered too.
#[test]
fn the_tests_of_verdicts_and_of_the_ledger_pass_here_too() {
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["verdicts::", "ledger::", "--test-threads=1"]).env("VRAMTRACE_SIM_AWKWARD", "1");
    let output = again.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}");
    assert!(printed.contains("test verdicts::") && printed.contains("test ledger::"), "{printed}");
}

#[test]
fn the_self_test_passes() {
    for command in [
        "VRAMTRACE_SIM_NVML=slow vramtrace doctor --self-test --simulate",
        "vramtrace doctor --self-test --simulate --awkward",
    ] {
        Lab::new().sh(command).succeeded();
    }
}
