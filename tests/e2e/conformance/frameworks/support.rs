//! Runs the frameworks that `conformance/frameworks/install` has put in place.

use serde_json::{Value, json};

use crate::conformance::installed;
use crate::support::*;

pub const PYTORCH_SCRIPT: &str = "conformance/frameworks/pytorch.py";
/// The version that every run of the suite installs.
pub const PYTORCH: &str = "2.11.0";

pub fn frameworks() -> String {
    installed("VRAMTRACE_FRAMEWORKS_DIR")
}

pub fn python_with_pytorch(version: &str) -> String {
    let root = frameworks();
    format!(
        "env PYTHONPATH='{root}/torch-{version}/site-packages:{root}/packages/site-packages' OMP_NUM_THREADS=1 \
         timeout 600 '{root}/python-3.11/bin/python'"
    )
}

/// The command that runs a scenario of `pytorch.py`.
pub fn pytorch(version: &str, scenario: &str) -> String {
    format!("{} '{REPOSITORY}/{PYTORCH_SCRIPT}' {scenario}", python_with_pytorch(version))
}

/// What the program wrote to `truth.json`.
pub fn truth(lab: &Lab) -> Value {
    serde_json::from_slice(&std::fs::read(lab.path("truth.json")).unwrap()).unwrap()
}

/// A framework's heap on one GPU. It exists only if the framework did run on that GPU.
#[track_caller]
pub fn tensors<'a>(report: &'a Value, framework: &str, device: usize) -> &'a Value {
    assert_eq!(json!([report["source"], report["complete"]]), json!(["simulator", true]));
    let is_it = |heap: &&Value| heap["name"] == framework && heap["index"] == device;
    let found = list(&report["sub_allocators"]).iter().find(is_it);
    found.unwrap_or_else(|| panic!("no {framework} on GPU {device}: {:#}", report["findings"]))
}

/// The line and bytes of each growing site, in every heap.
pub fn growing(report: &Value) -> Vec<Value> {
    let heaps = ["devices", "sub_allocators"].into_iter().flat_map(|kind| list(&report[kind]));
    let leaks = heaps.flat_map(|heap| list(&heap["leaks"])).filter(|leak| leak["verdict"] == "growing");
    leaks.map(|leak| json!([leak["line"], leak["bytes"]])).collect()
}

/// For a program that keeps 150 tensors of 1 MiB at the line marked `leak`, or else frees them.
#[track_caller]
pub fn assert_verdict(lab: &Lab, framework: &str, source: &str, leaks: bool) {
    let (report, text) = (lab.report("run.vram"), lab.text("run.vram"));
    assert!(tensors(&report, framework, 0)["allocations"].as_u64().unwrap() > 1000);
    let expected = Vec::from_iter(leaks.then(|| json!([line_of(source, "leak"), 150 << 20])));
    assert_eq!(growing(&report), expected, "{text}");
    let verdict = finding_kinds(&report).first().copied();
    assert_eq!(verdict, Some(if leaks { "leak" } else { "no_leaks" }), "{text}");
    let check = lab.sh("vramtrace check run.vram --no-leaks");
    assert_eq!(check.status.code(), Some(leaks.into()), "{}", check.stdout);
}

/// The recording's figures, live tensors and slabs are exactly those that PyTorch reported.
#[track_caller]
pub fn assert_equals_pytorch(lab: &Lab) {
    let (report, truth) = (lab.report("run.vram"), truth(lab));
    let statistics = list(&truth["statistics"]);
    assert!(statistics[0]["allocation.all.allocated"].as_u64().unwrap() > 0);
    let is_used = |own: &Value| own["allocation.all.allocated"].as_u64().is_some_and(|count| count > 0);
    for (device, own) in statistics.iter().enumerate().filter(|(_, own)| is_used(own)) {
        let heap = tensors(&report, "pytorch", device);
        let rounded = ["requested_bytes", "rounding_bytes"].map(|part| heap["cache"][part].as_u64().unwrap());
        for (ours, name) in [
            (&heap["peak_bytes"], "requested_bytes.all.peak"),
            (&heap["allocations"], "allocation.all.allocated"),
            (&heap["live_bytes"], "requested_bytes.all.current"),
            (&heap["failed_allocations"], "num_ooms"),
            (&json!(rounded.iter().sum::<u64>()), "allocated_bytes.all.current"),
            (&heap["cache"]["reserved_bytes"], "reserved_bytes.all.current"),
        ] {
            assert_eq!(ours, known(&own[name]), "{name} on GPU {device}");
        }
    }
    lab.sh("vramtrace export run.vram --to pytorch -o run.pickle").succeeded();
    let script = format!("python3 '{REPOSITORY}/conformance/frameworks/segments.py' run.pickle");
    let exported: Value = serde_json::from_str(&lab.sh(&script).succeeded().stdout).unwrap();
    assert_eq!(exported["blocks"], *known(&truth["blocks"]));
    assert_eq!(exported["segments"], *known(&truth["segments"]));
}

pub fn check_models(version: &str, settings: &str) {
    let lab = Lab::new();
    let models = pytorch(version, &format!("models '{}'", installed("VRAMTRACE_GPT2_DIR")));
    lab.record(&format!("env PYTORCH_CUDA_ALLOC_CONF={settings} {models}")).succeeded();
    assert_equals_pytorch(&lab);
}
