//! burn's default CUDA backend, through the adapter.

use serde_json::json;

use crate::conformance::frameworks::support::*;
use crate::support::*;

const SOURCE: &str = "adapters/burn/examples/serve.rs";

fn record(flags: &str, example: &str) -> (Lab, Outcome) {
    let (lab, root) = (Lab::new(), frameworks());
    let outcome = lab.sh(&format!(
        "CUDA_PATH=. vramtrace record --simulate {flags} -- '{root}/burn/debug/examples'/{example}"
    ));
    (lab, outcome)
}

#[test]
#[ignore = "needs burn: conformance/run --all runs it"]
fn a_leak_is_at_the_users_line_and_the_totals_are_cubecls() {
    for (scenario, leaks) in [("leak", true), ("healthy", false)] {
        let (lab, outcome) = record("", &format!("serve {scenario}"));
        outcome.succeeded();
        assert_verdict(&lab, "cubecl", SOURCE, leaks);
        let (report, own) = (lab.report("run.vram"), truth(&lab));
        let heap = tensors(&report, "cubecl", 0);
        assert_eq!(
            json!([heap["live_blocks"], heap["live_bytes"]]),
            json!([own["blocks"], own["bytes_in_use"]])
        );
        // The weights' gradient runs in one batch with that line, and is twice the size.
        let sites = list(&heap["allocating_sites"]).iter();
        let at_leak = sites.filter(|site| site["line"] == line_of(SOURCE, "leak"));
        let paths =
            at_leak.flat_map(|site| list(&site["via"])).map(|path| json!([path["steps"][1], path["bytes"]]));
        // Autotuning leaves a temporary there, whose path has one step.
        assert_eq!(
            Vec::from_iter(paths.filter(|path| !path[0].is_null())),
            [json!(["mul_scalar", 150 << 20])]
        );
        let weights = list(&heap["live_sites"]).last().unwrap();
        assert_eq!(json!([weights["line"], weights["bytes"]]), json!([line_of(SOURCE, "weights"), 2 << 20]));
    }
}

#[test]
#[ignore = "needs burn: conformance/run --all runs it"]
fn other_threads_do_not_blur_the_line() {
    let (lab, outcome) = record("", "serve threads");
    outcome.succeeded();
    assert_verdict(&lab, "cubecl", SOURCE, true);
}

#[test]
#[ignore = "needs burn: conformance/run --all runs it"]
fn a_refusal_has_its_line() {
    let report = record("--card 2GiB", "serve run-out").0.report("run.vram");
    let shortage = &tensors(&report, "cubecl", 0)["out_of_memory"][0];
    assert_eq!(json!([shortage["line"], shortage["bytes"]]), json!([line_of(SOURCE, "hoard"), 64 << 20]));
}

#[test]
#[ignore = "needs burn: conformance/run --all runs it"]
fn without_the_adapter_nothing_is_claimed() {
    for tensors in [50, 300] {
        let (lab, outcome) = record("", &format!("without_adapter {tensors}"));
        outcome.succeeded();
        let (report, text) = (lab.report("run.vram"), lab.text("run.vram"));
        assert_eq!(finding_kinds(&report)[0], "only_slabs_visible", "{text}");
        assert!(growing(&report).is_empty() && !text.contains("No leaks"), "{text}");
        assert!(text.contains("vramtrace_burn::Cuda"), "{text}");
    }
}

#[test]
#[ignore = "needs burn: conformance/run --all runs it"]
fn with_start_linked_in_a_leak_has_its_tags() {
    let lab = Lab::new();
    lab.sh(&format!("CUDA_PATH=. vramtrace simulate -- '{}/burn/debug/examples/serve' train", frameworks()))
        .succeeded();
    let report = lab.report("run.vram");
    let heap = tensors(&report, "cubecl", 0);
    assert_eq!(heap["live_bytes"], truth(&lab)["bytes_in_use"]);
    assert_eq!(
        growing(&report),
        [json!([line_of(SOURCE, "kept in training"), 150 << 20])],
        "{}",
        lab.text("run.vram")
    );
    assert_eq!(tag(heap, "phase=train")["leaked_bytes"], 150 << 20);
}
