//! The cause that is given for a full card, and for memory that a pool holds idle.

use serde_json::{Value, json};

use crate::support::*;

const SOURCE: &str = "shortages.c";
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

struct Run {
    lab: Lab,
    report: Value,
}

impl Run {
    fn new(arguments: &str) -> Self {
        let lab = Lab::with("shortages");
        let outcome =
            lab.sh(&format!("vramtrace record --simulate --gpu-memory 8GiB -- ./shortages {arguments}"));
        assert!(matches!(outcome.status.code(), Some(0 | 1)), "{}", outcome.stderr);
        Self { report: lab.report("run.vram"), lab }
    }

    fn shortage(&self) -> &Value {
        known(&self.report["devices"][0]["out_of_memory"][0])
    }

    /// The findings begin with these, and have no others but the peak and the verdict on leaks.
    #[track_caller]
    fn assert_findings(&self, first: &[&str]) {
        let (kinds, text) = (finding_kinds(&self.report), self.lab.text("run.vram"));
        let rest = kinds.strip_prefix(first).unwrap_or_else(|| panic!("{text}"));
        assert!(rest.iter().all(|kind| ["peak", "no_leaks", "inconclusive"].contains(kind)), "{text}");
    }

    /// The shortage is the only warning, and has this cause, at the marked line.
    #[track_caller]
    fn assert_cause(&self, cause: &str, mark: &str) {
        let found = json!([self.shortage()["cause"], self.shortage()["cause_site"]["line"]]);
        assert_eq!(found, json!([cause, line_of(SOURCE, mark)]), "{}", self.lab.text("run.vram"));
        self.assert_findings(&["out_of_memory"]);
        assert!(!self.report["findings"][0].to_string().contains("KV"));
    }

    /// In a phrase, `{mark}` stands for the marked line.
    #[track_caller]
    fn assert_says(&self, phrases: &[&str]) {
        let text = self.lab.text("run.vram");
        for phrase in phrases {
            let expand = |(index, part): (usize, &str)| match index % 2 {
                0 => part.to_owned(),
                _ => format!("{SOURCE}:{}", line_of(SOURCE, part)),
            };
            let phrase: String = phrase.split(['{', '}']).enumerate().map(expand).collect();
            assert!(text.contains(&phrase), "no {phrase:?} in {text}");
        }
    }

    fn check(&self) -> Option<i32> {
        self.lab.sh("vramtrace check run.vram --no-leaks").status.code()
    }
}

#[test]
fn a_burst_of_one_requests_temporaries() {
    let run = Run::new("burst 100");
    run.assert_cause("burst", "features");
    assert_eq!(run.shortage()["cause_bytes"], 4 * GIB);
    run.assert_says(&["The usual level before that was 3.00 GiB", "Limit the size of one input"]);
}

#[test]
fn ever_larger_buffers_that_are_all_kept() {
    let run = Run::new("stranded 0");
    assert!(["stranded_buffers", "leak"].contains(&run.shortage()["cause"].as_str().unwrap()));
    assert_eq!(run.shortage()["cause_bytes"], 31 * 96 * MIB);
    run.assert_says(&[
        "{workspace} made 5 ever larger buffers",
        "Free each buffer when a larger one takes its place",
    ]);
}

#[test]
fn contexts_that_fill_the_card_are_one_finding() {
    let run = Run::new("contexts_and_a_model 100");
    run.assert_cause("contexts", "context");
    assert_eq!(run.check(), Some(1));

    let run = Run::new("contexts_alone 100");
    run.assert_findings(&["out_of_memory"]);
    run.assert_says(&["{context}", "contexts on one GPU", "call cuCtxDestroy"]);
}

#[test]
fn contexts_that_pile_up_are_one_finding_before_the_card_is_full_too() {
    let run = Run::new("contexts_alone 24");
    run.assert_findings(&["object_growth"]);
    run.assert_says(&[
        "{context} keeps creating contexts",
        "25 contexts on one GPU",
        "The spare ones took 6.00 GiB",
    ]);
    assert_eq!(run.check(), Some(1));
}

#[test]
fn small_blocks_pin_a_pool_that_a_trim_cannot_shrink() {
    let run = Run::new("fragments 100");
    run.assert_findings(&["no_leaks", "fragmented_pool"]);
    run.assert_says(&[
        "at the end, about 2.93 GiB was idle in gaps",
        "The live blocks from {summary} pin 2.93 GiB",
    ]);
    assert_eq!(run.lab.take_books()["ledgers"][0]["pool_idle"], 3000 * MIB);

    let run = Run::new("fragments 220");
    run.assert_cause("fragmentation", "summary");
    assert_eq!(run.shortage()["cause_bytes"], 220 * 30 * MIB);
}

#[test]
fn a_pool_grows_while_frees_on_another_stream_are_not_waited_for() {
    let run = Run::new("unordered 120");
    run.assert_findings(&["frees_on_another_stream", "no_leaks"]);
    run.assert_says(&[
        "{consumed} freed 120 blocks (3.75 GiB) on stream 0x",
        "which {produced} had allocated on stream 0x",
    ]);
    assert_eq!(
        (run.check(), &run.lab.take_books()["ledgers"][0]["pool_idle"]),
        (Some(0), &json!(120 * 32 * MIB))
    );

    Run::new("unordered 300").assert_cause("other_stream", "consumed");
}

#[test]
fn frees_on_another_stream_that_are_waited_for_are_reused() {
    for scenario in ["ordered_by_an_event", "ordered_by_the_host"] {
        let run = Run::new(&format!("{scenario} 120"));
        run.assert_findings(&["no_leaks"]);
        assert_eq!(run.report["devices"][0]["peak_reserved_bytes"], GIB + 32 * MIB);
    }
}

#[test]
fn managed_memory_is_told_from_the_plain_memory_that_did_not_fit() {
    let run = Run::new("managed_and_plain 0");
    assert_eq!([&run.shortage()["cause_bytes"], &run.shortage()["managed_bytes"]], [7 * GIB, 12 * GIB]);
    run.assert_says(&[
        "{refused} asked for 1.00 GiB of plain memory",
        "The largest holder of plain memory was {plain}",
        "12.00 GiB of managed memory, from {managed}",
    ]);
}

#[test]
fn the_figures_are_those_of_the_instant() {
    let run = Run::new("right_after_many_samples 40");
    // The driver has 128 MiB of this card, and the context 256.
    assert_eq!(run.shortage()["free_bytes"], GIB - 384 * MIB);
    assert_eq!(run.shortage()["ledger"]["lines"][0]["bytes"], 7 * GIB);
}

#[test]
fn an_idle_pool_is_no_headline_is_put_down_to_the_activations_and_agrees_with_the_ledger() {
    let run = Run::new("activations 120");
    run.assert_findings(&["no_leaks", "idle_pool"]);
    run.assert_says(&[
        "kept 3.25 GiB reserved but idle on GPU 0, beside 0 B of live",
        "{features} made the pool grow",
    ]);
    let lines = list(&run.report["devices"][0]["end_ledger"]["lines"]);
    assert_eq!(lines.iter().find(|line| line["name"] == "pool_idle").unwrap()["bytes"], 3328 * MIB);
}
