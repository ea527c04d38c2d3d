//! conda-forge's llama.cpp, compared with its own log.

use crate::conformance::frameworks::support::*;
use crate::conformance::installed;
use crate::support::*;

fn check(gpus: usize) {
    let (lab, root) = (Lab::new(), frameworks());
    let write = format!("python3 '{REPOSITORY}/conformance/frameworks/write_models.py' gguf zeros.gguf");
    lab.sh(&format!("PYTHONPATH='{}' {write}", installed("VRAMTRACE_PYTHON_DIR"))).succeeded();
    let bench =
        format!("'{root}/llama.cpp/bin/llama-bench' --verbose -m zeros.gguf -p 256 -n 0 -r 1 -ngl 99");
    let script = format!(
        "LD_LIBRARY_PATH='{root}/llama.cpp-runtime/lib' vramtrace record --simulate --gpus {gpus} -- {bench}"
    );
    let log = one_line(&lab.sh(&script).succeeded().stderr);
    let report = lab.report("run.vram");
    for device in 0..gpus {
        let heap = tensors(&report, "ggml", device);
        for (ours, in_log) in [("weights", "model"), ("KV cache", "KV"), ("compute", "compute")] {
            let bytes = tag(heap, &format!("buffer={ours}"))["peak_bytes"].as_f64().unwrap();
            let line = format!("CUDA{device} {in_log} buffer size = {:.2} MiB", bytes / f64::from(1 << 20));
            assert!(log.contains(&line), "no {line:?} in {log}");
        }
        assert_eq!(heap["live_bytes"], 0);
    }
    // All that a static build shows: the driver's blocks, named by their stacks.
    let buffers = list(&report["devices"][0]["peak_sites"][0]["via"]);
    for name in ["weights", "KV cache", "compute buffer"] {
        assert!(buffers.iter().any(|path| path["steps"][0] == name), "{name}");
    }
    let paths = list(&tensors(&report, "ggml", 0)["peak_sites"][0]["via"]);
    for named in [["KV cache", "cache_k_l0"], ["weights", "blk.0.attn_q.weight"]] {
        assert!(paths.iter().any(|path| path["steps"] == serde_json::json!(named)), "{named:?}");
    }
}

#[test]
#[ignore = "needs llama.cpp: conformance/run --all runs it"]
fn on_one_gpu() {
    check(1);
}

#[test]
#[ignore = "needs llama.cpp: conformance/run --all runs it"]
fn split_over_two() {
    check(2);
}
