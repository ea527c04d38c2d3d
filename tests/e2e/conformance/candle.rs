//! candle's own Llama-3-8B, on the simulator.

use serde_json::{Value, json};

use super::installed;
use crate::support::*;

const SOURCE: &str = "conformance/candle-llama/src/lib.rs";

fn check_llama(lab: &Lab) {
    let report = lab.report("run.vram");
    assert_eq!((&report["source"], &report["complete"]), (&json!("simulator"), &json!(true)));
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);

    let device = &report["devices"][0];
    let figures = |site: &Value| json!([site["file"], site["line"], site["bytes"], site["count"]]);
    assert_eq!(
        figures(&device["peak_sites"][0]),
        json!(["src/lib.rs", line_of(SOURCE, "weights"), 16_060_522_496u64, 291])
    );
    assert_eq!(device["peak_bytes"], 16_299_862_016u64);
    assert_eq!(device["live_sites"].as_array().unwrap().len(), 1);
    assert_eq!(
        figures(&device["live_sites"][0]),
        json!(["src/lib.rs", line_of(SOURCE, "leak"), 20 * 128_256 * 4, 20])
    );

    let growing: Vec<_> =
        list(&device["leaks"]).iter().filter(|leak| leak["verdict"] == "growing").map(figures).collect();
    assert_eq!(growing, [figures(&device["live_sites"][0])]);

    let text = lab.text("run.vram --stacks");
    let prefill = format!("lib.rs:{} → llama.rs:", line_of(SOURCE, "prefill"));
    let operations = text.split(&prefill).skip(1).filter_map(|rest| rest.split(' ').nth(2));
    assert!(operations.into_iter().any(|operation| operation == "matmul"), "{text}");
    assert!(text.contains("std::mem::forget(logits.copy()?);"));

    let in_model = &lab.report("run.vram --own candle-transformers")["devices"][0]["peak_sites"][0];
    assert!(in_model["file"].as_str().unwrap().starts_with("candle-transformers-"));
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn llama_unmodified() {
    let lab = Lab::new();
    lab.record(&format!("'{}/unmodified'", installed("VRAMTRACE_CANDLE_DIR"))).succeeded();
    check_llama(&lab);
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn llama_with_start_linked_in() {
    let lab = Lab::new();
    lab.sh(&format!("vramtrace simulate -- '{}/linked'", installed("VRAMTRACE_CANDLE_DIR"))).succeeded();
    check_llama(&lab);
    assert_eq!(tag(&lab.report("run.vram")["devices"][0], "model=llama")["peak_bytes"], 16_299_862_016u64);
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn llama_with_start_linked_in_and_under_record() {
    let lab = Lab::new();
    lab.record(&format!("'{}/linked'", installed("VRAMTRACE_CANDLE_DIR"))).succeeded();
    check_llama(&lab);
    assert_eq!(tag(&lab.report("run.vram")["devices"][0], "model=llama")["peak_bytes"], 16_299_862_016u64);
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn a_quantised_model_links_and_runs() {
    let lab = Lab::new();
    lab.record(&format!("'{}/quantised'", installed("VRAMTRACE_CANDLE_DIR"))).succeeded();
    let report = lab.report("run.vram");
    assert_eq!(report["complete"], true);
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    let line = line_of("conformance/candle-llama/src/bin/quantised.rs", "weights");
    assert!(list(&report["devices"][0]["peak_sites"]).iter().any(|site| site["line"] == line));
}

const REQUESTS: &str = "conformance/candle-llama/src/bin/requests.rs";

fn serve(lab: &Lab, arguments: &str) -> Value {
    lab.record(&format!("'{}/requests' {arguments}", installed("VRAMTRACE_CANDLE_DIR")));
    lab.report("run.vram")
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn a_mask_for_each_length_leaks_inside_the_library() {
    let report = serve(&Lab::new(), "llama 2048 60");
    // The simulator keeps each uploaded mask in host memory, which a slow run shows as host growth.
    let kinds =
        finding_kinds(&report).into_iter().filter(|kind| !["idle_pool", "host_growth"].contains(kind));
    assert_eq!(Vec::from_iter(kinds), ["leak", "peak"]);
    let path = format!("requests.rs:{} → llama.rs:", line_of(REQUESTS, "forward"));
    assert!(report["findings"][0].to_string().contains(&path), "{:#}", report["findings"]);
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn four_lengths_are_healthy_and_the_activations_grew_the_pool() {
    let report = serve(&Lab::new(), "llama 4 60");
    assert_eq!(finding_kinds(&report)[0], "no_leaks");
    let idle =
        list(&report["findings"]).iter().find(|finding| finding["kind"] == "idle_pool").unwrap().to_string();
    let names = |mark| idle.contains(&format!("requests.rs:{}", line_of(REQUESTS, mark)));
    assert!(names("forward") && !names("weights"), "{idle}");
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn a_program_that_fails_while_loading_is_not_judged() {
    let report = serve(&Lab::new(), "llama 4 0");
    let kinds = finding_kinds(&report);
    assert!(
        kinds[0] == "run_failed" && !kinds.contains(&"no_leaks") && !kinds.contains(&"inconclusive"),
        "{kinds:?}"
    );
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn the_idle_pool_of_varied_batches_is_the_ledgers() {
    let report = serve(&Lab::new(), "bert 8 40");
    assert_eq!(finding_kinds(&report)[..2], ["no_leaks", "idle_pool"]);
    let line = |index: usize| report["devices"][0]["end_ledger"]["lines"][index]["bytes"].as_u64().unwrap();
    let [live, idle] =
        [line(0), line(2)].map(|size| vramtrace_text::words::bytes(vramtrace_format::Bytes(size)));
    let text = report["findings"][1]["text"].as_str().unwrap();
    assert!(
        text.contains(&format!("kept {idle} reserved but idle on GPU 0, beside {live} of live")),
        "{text}"
    );
}
