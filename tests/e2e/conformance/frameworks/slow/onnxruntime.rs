//! ONNX Runtime's arena, through the `ort` crate.

use std::collections::HashMap;

use serde_json::{Value, json};
use vramtrace_format::{Api, Event};

use crate::conformance::frameworks::support::*;
use crate::support::*;

const SOURCE: &str = "conformance/frameworks/rust/ort/src/main.rs";

/// Returns the report, after comparing it with `AllocatorGetStats`.
fn record(arena_limit: &str) -> Value {
    let (lab, root) = (Lab::new(), frameworks());
    let packages = format!("{root}/onnxruntime/site-packages");
    let write =
        format!("'{root}/python-3.11/bin/python' '{REPOSITORY}/conformance/frameworks/write_models.py'");
    lab.sh(&format!("PYTHONPATH='{packages}' {write} onnx mlp.onnx")).succeeded();
    let library = format!("{packages}/onnxruntime/capi/libonnxruntime.so.1.32.0");
    let program =
        format!("env ORT_DYLIB_PATH='{library}' '{root}/rust/debug/with-ort' mlp.onnx {arena_limit}");
    let own: Value = serde_json::from_str(&lab.record(&program).succeeded().stdout).unwrap();
    let report = lab.report("run.vram");
    let heap = tensors(&report, "onnxruntime", 0);
    // The arena counts whole blocks, whose peak need not come with that of the requested sizes.
    let (mut blocks, mut most_in_use) = (HashMap::new(), 0);
    for event in lab.events("run.vram") {
        match event {
            Event::Allocation(call) if call.api == Api::OnnxRuntimeBlock && call.result.succeeded() => {
                blocks.insert(call.address, call.size.0 + u64::from(call.rounding_bytes));
            }
            Event::Free(call) => _ = blocks.remove(&call.address),
            _ => {}
        }
        most_in_use = most_in_use.max(blocks.values().sum());
    }
    let in_use: u64 = blocks.values().sum();
    assert_eq!(
        json!([
            heap["allocations"],
            heap["live_bytes"],
            in_use,
            most_in_use,
            heap["cache"]["reserved_bytes"]
        ]),
        json!([
            own["NumAllocs"],
            own["RequestedInUse"],
            own["InUse"],
            own["MaxInUse"],
            own["TotalAllocated"]
        ])
    );
    report
}

#[test]
#[ignore = "needs ONNX Runtime: conformance/run --all runs it"]
fn the_arenas_blocks_equal_its_own_statistics() {
    let report = record("");
    let sites = list(&tensors(&report, "onnxruntime", 0)["peak_sites"]);
    let lines: Vec<_> = sites.iter().map(|site| site["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, ["run", "load"].map(|mark| line_of(SOURCE, mark)));
}

#[test]
#[ignore = "needs ONNX Runtime: conformance/run --all runs it"]
fn a_refusal_passes_through_the_hook_and_has_its_line() {
    let report = record("100000000");
    assert_eq!(tensors(&report, "onnxruntime", 0)["out_of_memory"][0]["line"], line_of(SOURCE, "run"));
}
