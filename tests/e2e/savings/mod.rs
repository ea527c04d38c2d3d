//! `record --uses`, and what the report makes of it.

mod generated;
mod program;

use serde_json::{Value, json};

use crate::support::*;
use crate::viewer::window::Window;

const SOURCE: &str = "uses.c";
const MIB: u64 = 1 << 20;

fn record(scenario: &str) -> (Lab, Value) {
    let lab = Lab::with("uses");
    lab.sh(&format!("vramtrace record --simulate --uses -- ./uses {scenario}")).succeeded();
    let device = lab.report("run.vram")["devices"][0].take();
    (lab, device)
}

fn at(mark: &str) -> String {
    format!("{SOURCE}:{}", line_of(SOURCE, mark))
}

#[test]
fn each_kind_of_saving_has_its_lines_and_its_bytes() {
    let (lab, device) = record("each_kind");
    let row = |saving: &Value| {
        json!([saving["kind"], saving["variable"], saving["bytes"], saving["peak_so_far_bytes"]])
    };
    assert_eq!(
        Vec::from_iter(list(&device["savings"]).iter().map(row)),
        [
            json!(["never_used", "spare", 80 * MIB, 270 * MIB]),
            json!(["allocated_early", "output", 40 * MIB, 230 * MIB]),
            json!(["freed_late", "input", 20 * MIB, 210 * MIB]),
            json!(["idle_across_peak", "state", 10 * MIB, 200 * MIB]),
        ]
    );
    assert_eq!(device["least_peak_bytes"], 200 * MIB);
    let advice = format!(
        "`input` from {} is last used at {} and dropped at {}. Drop it there, and the peak falls by 20.00 MiB.",
        at("input"),
        at("first pass"),
        at("input freed")
    );
    assert!(lab.text("run.vram").contains(&advice), "{}", lab.text("run.vram"));
}

#[test]
fn another_peak_may_take_over() {
    let saving = &record("second_peak").1["savings"][0];
    assert_eq!([&saving["blocks"]["bytes"], &saving["bytes"]], [100 * MIB, 30 * MIB]);
}

#[test]
fn a_loop_that_allocates_nothing_is_still_a_loop() {
    let (lab, _) = record("quiet_loops");
    let text = lab.text("run.vram");
    assert!(text.contains("Drop it after the last time, and the peak falls by 100.00 MiB"), "{text}");
    assert!(text.contains("Allocate it before the first time, and the peak falls by 50.00 MiB"), "{text}");
}

#[test]
fn a_block_that_may_be_needed_unseen_gets_no_advice_and_is_counted() {
    assert_eq!(record("nothing_hidden").1["savings"][0]["bytes"], 100 * MIB);
    let hidden = [
        "uploaded",
        "stored",
        "captured",
        "exported",
        "other_stream",
        "managed",
        "unknown_call",
        "interrupted",
    ];
    for (scenario, reason) in hidden.map(|how| (how, how)).into_iter().chain([("shared_code", "siblings")]) {
        let (lab, device) = record(scenario);
        assert!(device["least_peak_bytes"].as_u64().unwrap() >= 300 * MIB, "{scenario}: {device:#}");
        assert_eq!(device["withheld"][0]["reason"], reason, "{device:#}");
        assert!(lab.text("run.vram").contains("100.00 MiB that looks unused at the peak gets no advice"));
    }
}

#[test]
fn blocks_that_are_read_again_are_a_cache_and_others_a_leak() {
    let (lab, device) = record("leak");
    assert_eq!(
        json!([device["leaks"][0]["verdict"], device["leaks"][0]["reread"]["read_again"]]),
        json!(["growing", 0])
    );
    assert_eq!(finding_kinds(&lab.report("run.vram")), ["leak", "peak"]);

    let (lab, device) = record("cache");
    assert!(lab.text("run.vram").contains("A cache, and no leak so far"));
    let advice = list(&device["savings"]).iter().chain(list(&device["later_savings"]));
    assert_eq!(
        advice.filter(|saving| saving["kind"] == "freed_late" && saving["is_in_loop"] == false).count(),
        0,
        "{device:#}"
    );
}

#[test]
fn without_uses_or_without_all_events_there_is_no_advice() {
    let lab = Lab::with("uses");
    lab.record("./uses each_kind").succeeded();
    assert_eq!(lab.report("run.vram")["devices"][0]["savings"], Value::Null);
    assert!(lab.text("run.vram").contains("Record with --uses"), "{}", lab.text("run.vram"));

    lab.sh("vramtrace record --simulate --uses -- ./uses killed");
    let device = &lab.report("run.vram")["devices"][0];
    assert_eq!(json!([device["savings"], device["withheld"][0]["reason"]]), json!([[], "interrupted"]));
}

#[test]
fn a_linked_recorder_takes_the_setting_from_the_environment() {
    let lab = Lab::new();
    lab.build_with_recorder(SOURCE, "uses", "");
    lab.sh("VRAMTRACE_USES=1 vramtrace simulate -- ./uses each_kind").succeeded();
    assert_eq!(lab.report("run.vram")["devices"][0]["least_peak_bytes"], 200 * MIB);
}

#[test]
fn a_pool_that_regrows_after_each_synchronisation_gets_its_setting() {
    let lab = Lab::with("uses");
    lab.record("./uses serve").succeeded();
    assert!(finding_kinds(&lab.report("run.vram")).contains(&"pool_churn"));
    assert!(lab.text("run.vram").contains("Set CU_MEMPOOL_ATTR_RELEASE_THRESHOLD to 268435456 or more"));
    lab.record("./uses with_threshold").succeeded();
    assert!(!finding_kinds(&lab.report("run.vram")).contains(&"pool_churn"));
}

#[test]
fn two_models_that_overlap_are_named_without_uses() {
    let lab = Lab::with("uses");
    lab.record("./uses reload").succeeded();
    let text = lab.text("run.vram");
    assert!(text.contains(&format!("2.00 GiB in 32 blocks: {}", at("weights"))), "{text}");
    assert!(text.contains("free the old model before loading the new one"), "{text}");
}

#[test]
fn the_viewer_lists_the_savings_and_shows_dead_memory_and_a_blocks_uses() {
    let (lab, _) = record("each_kind");
    let mut window = Window::open(lab.path("run.vram"));
    window.read("dead above this");
    window.click("Savings");
    window.read("With all the savings, the peak falls from 350.00 MiB to 200.00 MiB");
    window.click("Saving 4: `state`");
    assert!(window.read("2 uses seen, the last at ").ends_with(&at("second pass")));
    window.click("Saving 1: `spare`");
    window.read("No use was seen");

    lab.record("./uses each_kind").succeeded();
    let mut window = Window::open(lab.path("run.vram"));
    window.click("Savings");
    window.read("Record with --uses");
    assert!(!window.shows("dead above this"));
}
