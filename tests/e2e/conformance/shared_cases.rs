//! Programs written from public reports, and real snapshots, each with its known cause.

use serde_json::Value;

use super::installed;
use crate::support::*;

/// A recorded program from the folder of cases. Its source marks lines with words in comments.
struct Case {
    lab: Lab,
    source: String,
    /// One for each of its processes.
    reports: Vec<Value>,
}

impl Case {
    fn record(name: &str, flags: &str, arguments: &str) -> Self {
        let (lab, folder) = (Lab::new(), format!("{}/programs", installed("VRAMTRACE_CASES_DIR")));
        lab.sh(&format!("cp '{folder}/driver.h' '{folder}/{name}.c' .")).succeeded();
        lab.build(&format!("{name}.c"), "case", "-O0");
        lab.sh(&format!("vramtrace record --simulate {flags} -- ./case {arguments}"));
        let reports = lab.snapshots().iter().map(|file| lab.report(file)).collect();
        Self { source: std::fs::read_to_string(lab.path(&format!("{name}.c"))).unwrap(), lab, reports }
    }

    fn report(&self) -> &Value {
        &self.reports[0]
    }

    fn kinds(&self) -> Vec<&str> {
        finding_kinds(self.report())
    }

    /// Whether a finding of this kind names a line with this mark.
    #[track_caller]
    fn assert_names(&self, kind: &str, mark: &str) {
        let lines = self
            .source
            .lines()
            .zip(1..)
            .filter(|(line, _)| line.contains(mark))
            .skip_while(|(_, number)| *number == 1);
        let labels: Vec<_> = lines.map(|(_, number): (_, u32)| format!(".c:{number}")).collect();
        let findings: Vec<_> = self.reports.iter().flat_map(|report| list(&report["findings"])).collect();
        let texts =
            findings.iter().filter(|finding| finding["kind"] == kind).map(|finding| finding.to_string());
        let names = |text: &str, label: &str| {
            text.split(label).skip(1).any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
        };
        assert!(
            texts.into_iter().any(|text| labels.iter().any(|label| names(&text, label))),
            "no {kind} at {labels:?} in {findings:#?}"
        );
    }

    /// The exit code of `check` over all its processes.
    fn check(&self) -> Option<i32> {
        self.lab.sh("vramtrace check --no-leaks *.vram").status.code()
    }

    fn cause(&self) -> &Value {
        &self.report()["devices"][0]["out_of_memory"][0]["cause"]
    }

    fn count(&self, kind: &str) -> usize {
        self.kinds().iter().filter(|found| **found == kind).count()
    }
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn the_servers_get_their_verdicts() {
    for (scenario, kind, mark, code) in [
        ("doubling", "leak", "Pointer larger", 1),
        ("incident", "inconclusive", "served > 900", 3),
        ("then_other_work", "leak", "REPEAT(served, 2000)", 1),
    ] {
        let case = Case::record("servers", "", scenario);
        case.assert_names(kind, mark);
        assert_eq!((case.count("no_leaks"), case.check()), (0, Some(code)), "{scenario}");
    }
    let healthy = Case::record("servers", "", "rising_traffic");
    assert_eq!((healthy.kinds()[0], healthy.check()), ("no_leaks", Some(0)));
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn a_graph_that_is_kept_across_steps_is_one_leak() {
    let case = Case::record("candle1241_graph_across_steps", "", "");
    case.assert_names("leak", "HOLDER");
    assert_eq!((case.count("leak"), list(&case.report()["devices"][0]["leaks"]).len()), (1, 6));
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn a_pool_at_its_high_water_mark_passes() {
    let case = Case::record("llamacpp5993_vmm_pool_high_water", "", "");
    assert_eq!((case.kinds()[0], case.check()), ("no_leaks", Some(0)));
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn events_and_imports_leak() {
    for (name, kind, mark) in [
        ("llvm1850_events", "object_growth", "EVENT"),
        ("ompi12971_ipc_never_closed", "leak", "OPEN"),
        ("ompi12971_ipc_same_address", "leak", "OPEN"),
    ] {
        let case = Case::record(name, "", "");
        case.assert_names(kind, mark);
        assert_eq!(case.check(), Some(1), "{name}");
    }
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn a_pool_that_cannot_be_reused_is_named_and_is_no_leak() {
    for (name, kind, mark) in [
        ("cudarc94_free_stream", "frees_on_another_stream", "FREE */"),
        ("pytorch110194_pool_fragments", "fragmented_pool", "SMALL"),
    ] {
        let case = Case::record(name, "", "");
        case.assert_names(kind, mark);
        assert_eq!((case.count("leak"), case.count("unexplained_growth")), (0, 0), "{name}");
    }
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn running_out_of_memory_has_its_true_cause() {
    for (name, card, marks, leaks) in [
        ("fastmot134_context_per_video", "8GiB", &["CONTEXT"][..], 0),
        ("llamacpp10091_managed", "12GiB", &["MANAGED", "REFUSED"], 0),
        ("llamacpp22107_best_fit_pool", "16GiB", &["POOL"], 1),
        ("mistralrs1446_burst", "32GiB", &["SCORES"], 0),
    ] {
        let case = Case::record(name, &format!("--card {card}"), "");
        marks.iter().for_each(|mark| case.assert_names("out_of_memory", mark));
        assert_eq!(
            (case.kinds()[0], case.count("leak"), case.count("no_leaks")),
            ("out_of_memory", leaks, 0),
            "{name}"
        );
        assert!(!case.report()["findings"].to_string().contains("KV cache"), "{name}");
        assert!(leaks == 0 || ["leak", "stranded_buffers"].map(Value::from).contains(case.cause()), "{name}");
    }
}

#[test]
#[ignore = "needs the folder of cases: the conformance suite runs it"]
fn one_real_training_step_is_no_leak() {
    let (lab, folder) = (Lab::new(), installed("VRAMTRACE_CASES_DIR"));
    let expected: Value =
        serde_json::from_slice(&std::fs::read(format!("{folder}/expected.json")).unwrap()).unwrap();
    let snapshots: Vec<_> =
        expected.as_object().unwrap().iter().filter(|(file, _)| file.contains(".pickle")).collect();
    assert!(!snapshots.is_empty());
    for (file, entry) in snapshots {
        let (report, expected) = (lab.report(&format!("'{folder}/{file}'")), &entry["expected"]);
        assert_eq!(
            ["peak_bytes", "live_bytes", "peak_reserved_bytes"]
                .map(|field| known(&report["devices"][0][field])),
            ["peak_requested_bytes", "final_requested_bytes", "peak_reserved_bytes"]
                .map(|field| &expected[field]),
            "{file}"
        );
        let kinds = finding_kinds(&report);
        assert!(!kinds.contains(&"leak") && !kinds.contains(&"no_leaks"), "{file}: {kinds:?}");
    }
}
