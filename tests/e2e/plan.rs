//! `plan`, and the checks and comparisons of steps.

use serde_json::{Value, json};

use crate::support::*;

const SOURCE: &str = "sizes.rs";
const SMALL: &str = "1x64 1x128 1x256 1x384 1x512 1x768 1x1024";
const GRID: &str = "1x128 1x384 1x640 1x1024 2x128 2x384 2x640 2x1024 6x128 6x384 6x640 6x1024";

/// Returns the peak.
fn record(lab: &Lab, arguments: &str) -> u64 {
    lab.sh(&format!("vramtrace simulate -- test-program-sizes {arguments}")).succeeded();
    lab.take_books()["devices"][0]["peak_bytes"].as_u64().unwrap()
}

fn plan(lab: &Lab, arguments: &str) -> Value {
    lab.json(&format!("plan {arguments}"))["devices"][0].take()
}

#[track_caller]
fn refusal(lab: &Lab, arguments: &str) -> String {
    let outcome = lab.sh(&format!("vramtrace plan {arguments}"));
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(3), ""), "{}", outcome.stderr);
    outcome.stderr
}

#[test]
fn the_peak_is_predicted_though_it_moves_to_attention() {
    let lab = Lab::new();
    let measured = record(&lab, "dense 1x8192");
    record(&lab, &format!("dense {SMALL}"));
    let plan = plan(&lab, "run.vram --at tokens=8192");
    assert_eq!([&plan["peak_bytes"], &plan["fixed_bytes"]], [measured, 10 << 30]);
    let lines = ["recorded_peak_site", "peak_site"].map(|field| plan[field]["line"].clone());
    assert_eq!(lines, ["mlp", "attention"].map(|mark| line_of(SOURCE, mark)));
    assert_eq!(plan["terms"][1]["powers"], json!({"tokens": 2}));
    assert_eq!(list(&plan["held_out"]).len(), 2);
    assert!(lab.words("plan run.vram").starts_with("SIMULATED"));
}

#[test]
fn a_dry_run_agrees_on_both_sides_of_each_limit() {
    let lab = Lab::new();
    record(&lab, &format!("dense {GRID}"));
    let plan = plan(&lab, "run.vram --at tokens=4096 --at batch=4 --card rtx4090");
    assert_eq!((list(&plan["card"]["limits"]).len(), &plan["card"]["verdict"]), (2, &json!("fits")));
    for limit in list(&plan["card"]["limits"]) {
        for (side, fits) in [("fits_up_to", true), ("too_large_from", false)] {
            let value = &limit[side];
            let size = if limit["name"] == "batch" { format!("{value}x4096") } else { format!("4x{value}") };
            let run =
                lab.sh(&format!("vramtrace simulate --card rtx4090 -- test-program-sizes dense {size}"));
            assert_eq!(run.status.success(), fits, "{size}: {}", run.stderr);
        }
    }
}

#[test]
fn a_router_that_sends_tokens_at_random_costs_little_accuracy() {
    let lab = Lab::new();
    // Here the experts still hold the peak.
    let measured = record(&lab, "experts 8x1024");
    record(&lab, &format!("experts {GRID}"));
    let predicted = plan(&lab, "run.vram --at tokens=1024,batch=8")["peak_bytes"].as_u64().unwrap();
    assert!(predicted.abs_diff(measured) < (measured - (10 << 30)) * 3 / 100, "{predicted} for {measured}");
}

#[test]
fn several_recordings_stand_for_steps() {
    let lab = Lab::new();
    let measured = record(&lab, "dense 1x8192");
    let file = |tokens: u32| {
        record(&lab, &format!("dense 1x{tokens}"));
        lab.sh(&format!("mv run.vram {tokens}.vram")).succeeded();
        format!("length={tokens}:{tokens}.vram")
    };
    let files = [128, 256, 512, 1024].map(file).join(" ");
    assert_eq!(plan(&lab, &format!("{files} --at length=8192"))["peak_bytes"], measured);
}

#[test]
fn too_few_sizes_and_bad_fits_are_refused() {
    let lab = Lab::new();
    for (arguments, at, cause) in [
        ("dense 1x128 1x512 1x1024".to_owned(), "", "tokens has 3 recorded values"),
        ("dense 1x900 1x950 1x1000 1x1024".to_owned(), "", "too narrow"),
        (format!("dense {SMALL}"), ",batch=8", "batch has 1 recorded value"),
        ("dense 1x128 2x256 4x512 8x1024".to_owned(), ",batch=8", "do not tell the effects"),
        (
            "dense 1x128 1x384 1x1024 2x128 2x384 2x1024 6x128 6x384 6x1024".to_owned(),
            "",
            "tokens has 3 recorded values",
        ),
        (format!("padded {SMALL}"), "", "does not follow tokens"),
        (format!("cubic {SMALL}"), "", "does not follow tokens"),
        (format!("small-cubic {SMALL}"), "", "does not follow tokens"),
        (format!("long-path {SMALL}"), "", "only at the largest sizes"),
    ] {
        record(&lab, &arguments);
        let message = refusal(&lab, &format!("run.vram --at tokens=8192{at}"));
        assert!(message.contains(cause), "{arguments}: {message}");
    }
    assert!(lab.refusal("vramtrace plan run.vram --at token=5").contains("no size called token"));
    assert!(lab.refusal("vramtrace plan run.vram --step decode").contains("There are: request"));
    lab.sh("vramtrace demo --simulate -o demo.vram").succeeded();
    refusal(&lab, "demo.vram");
}

#[test]
fn a_request_that_doubles_is_not_hidden_by_the_weights() {
    let lab = Lab::new();
    record(&lab, "dense 1x512 1x512");
    lab.sh("mv run.vram main.vram").succeeded();
    record(&lab, "wide 1x512 1x512");
    let status = |arguments: &str| lab.sh(&format!("vramtrace check {arguments}")).status.code().unwrap();
    assert_eq!(status("run.vram --baseline main.vram"), 0);
    assert_eq!(status("run.vram --baseline main.vram --max-step-growth 5%"), 1);
    assert_eq!(status("main.vram --baseline run.vram --max-step-growth 5%"), 0);
    assert_eq!(
        ["main", "run"].map(|file| status(&format!("{file}.vram --max-step-peak request:80MiB"))),
        [0, 1]
    );
    assert_eq!(status("run.vram --max-step-peak decode:80MiB"), 3);

    let step = &lab.json("diff main.vram run.vram")["steps"][0];
    assert_eq!(json!([step["name"], step["change_bytes"]]), json!(["request", 64 << 20]), "{step:#}");
}
