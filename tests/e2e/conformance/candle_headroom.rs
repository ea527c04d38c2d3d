//! Savings and plans for candle's models, held against runs that try them.

use serde_json::{Value, json};

use super::candle_estimates::{LLAMA_3_8B, lab_with};
use super::installed;
use crate::support::*;

const SMALL: &str = "1x64 1x128 1x256 1x384 1x512 1x768 1x1024";

/// A variable, and the expression that uses it last.
type Edit = (&'static str, &'static str);

fn peak(lab: &Lab, command: &str) -> u64 {
    lab.sh(command).succeeded();
    lab.take_books()["devices"][0]["peak_bytes"].as_u64().unwrap()
}

/// Returns the GPU's part of the report.
fn record_uses(lab: &Lab, program: &str) -> Value {
    peak(
        lab,
        &format!("vramtrace record --simulate --uses -- '{}'/{program}", installed("VRAMTRACE_CANDLE_DIR")),
    );
    lab.report("run.vram")["devices"][0].take()
}

fn top_three(device: &Value) -> Vec<&Value> {
    list(&device["savings"]).iter().chain(list(&device["later_savings"])).take(3).collect()
}

/// The source that the top three savings are in, with each to be turned on by its rank in `APPLY`.
fn edited(device: &Value, edits: &[Edit]) -> String {
    assert_eq!(top_three(device).len(), edits.len());
    let source = std::fs::read_to_string(device["savings"][0]["full_path"].as_str().unwrap()).unwrap();
    let mut lines: Vec<_> = source.lines().map(str::to_owned).collect();
    for (rank, (saving, (variable, last_use))) in
        top_three(device).into_iter().zip(edits.iter().copied()).enumerate()
    {
        let line = &mut lines[saving["used_at"]["line"].as_u64().unwrap() as usize - 1];
        assert!(
            line.contains(last_use) && [json!(variable), Value::Null].contains(&saving["variable"]),
            "{saving:#}"
        );
        let is_on = format!("std::env::var(\"APPLY\").unwrap().contains('{rank}')");
        *line = line.replace(
            last_use,
            &format!("{{ let result = {last_use}; if {is_on} {{ drop({variable}) }} result }}"),
        );
    }
    lines.join("\n")
}

/// Builds `main.rs`, and tries each saving by itself and then all together.
fn assert_as_promised(lab: &Lab, device: &Value, arguments: &str) {
    let build = format!("'{REPOSITORY}/conformance/build-candle' quick \"$(command -v vramtrace)\"");
    lab.sh(&format!("env -u VRAMTRACE_SIM_BOOKS VRAMTRACE_CANDLE_PROGRAM=\"$PWD/main.rs\" {build}"))
        .succeeded();
    let copy = format!("'{}/copy' {arguments}", installed("VRAMTRACE_CANDLE_DIR"));
    let peak_with = |ranks: &str| peak(lab, &format!("APPLY={ranks} vramtrace simulate -- {copy}"));
    let (before, savings) = (peak_with("none"), top_three(device));
    assert_eq!(device["peak_bytes"], before);
    for (rank, saving) in savings.iter().enumerate() {
        assert_eq!(saving["bytes"], before - peak_with(&rank.to_string()), "{saving:#}");
    }
    assert_eq!(savings[savings.len() - 1]["peak_so_far_bytes"], peak_with("012"));
}

/// The two share a test because they build the same binary.
#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn the_peak_falls_by_what_was_promised_for_llama_and_for_shadowed_variables() {
    let (lab, arguments) = (lab_with(LLAMA_3_8B), "config.json 4096 1 4096");
    let device = record_uses(&lab, &format!("prefill {arguments}"));
    let advice = "`att` from llama.rs:341 is last used at llama.rs:346 and dropped at llama.rs:352. Drop it there, and \
                  the peak falls by 2.00 GiB.";
    assert_eq!(device["savings"][0]["text"], advice);
    assert!(device["least_peak_bytes"].as_u64().unwrap() <= 21_011_898_500, "{}", device["least_peak_bytes"]);
    let edits = [
        ("att", "masked_fill(&att, &mask, f32::NEG_INFINITY)?"),
        ("att", "candle_nn::ops::softmax_last_dim(&att)?"),
        ("q", "q.matmul(&k.t()?)?"),
    ];
    let model = edited(&device, &edits)
        .replace("candle::", "candle_core::")
        .replace("crate::", "candle_transformers::");
    lab.write("llama.rs", model.replace("super::", "candle_transformers::models::"));
    let main =
        std::fs::read_to_string(device["savings"][0]["called_from"]["full_path"].as_str().unwrap()).unwrap();
    let module = format!("#[allow(warnings)] #[path = {:?}] mod llama; use llama::", lab.path("llama.rs"));
    lab.write(
        "main.rs",
        main.replace("//!", "//").replace("use candle_transformers::models::llama::", &module),
    );
    assert_as_promised(&lab, &device, arguments);

    let device = record_uses(&lab, "shadowed");
    assert_eq!(device["savings"][0]["bytes"], 4u64 << 30);
    let main = edited(&device, &[("x", "x.exp()?"), ("x", "x.sqrt()?")]);
    lab.write("main.rs", main.replace("//!", "//"));
    assert_as_promised(&lab, &device, "");
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn small_requests_predict_a_long_one_and_the_limit_of_a_card() {
    let grid = "1x128 1x384 1x640 1x1024 2x128 2x384 2x640 2x1024 6x128 6x384 6x640 6x1024";
    for (model, sizes, batch) in [("llama", SMALL, 1), ("mixtral", SMALL, 1), ("bert", grid, 3)] {
        let lab = Lab::new();
        let program = format!("'{}/sizes' {model}", installed("VRAMTRACE_CANDLE_DIR"));
        let measured = peak(&lab, &format!("vramtrace simulate -- {program} {batch}x8192"));
        peak(&lab, &format!("vramtrace simulate -- {program} {sizes}"));
        let plan = lab.json(&format!("plan run.vram --at tokens=8192,batch={batch} --card 24GiB"))["devices"]
            [0]
        .take();
        let [predicted, weights] = ["peak_bytes", "fixed_bytes"].map(|field| plan[field].as_u64().unwrap());
        println!("{model}: {predicted} for {measured}, above {weights}. {}", plan["card"]["limits"]);
        assert!(predicted.abs_diff(measured) <= (measured - weights) * 3 / 100, "{model}: {plan:#}");

        let limit = list(&plan["card"]["limits"]).iter().find(|limit| limit["name"] == "tokens").unwrap();
        for (side, fits) in [("fits_up_to", true), ("too_large_from", false)] {
            let run =
                lab.sh(&format!("vramtrace simulate --card 24GiB -- {program} {batch}x{}", limit[side]));
            assert_eq!(
                (run.status.success(), run.stderr.contains("OUT_OF_MEMORY")),
                (fits, !fits),
                "{model}: {limit}"
            );
        }
    }
}
