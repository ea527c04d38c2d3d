//! PyTorch, unmodified, under `record`.

use serde_json::{Value, json};

use super::support::*;
use crate::estimate::{against, row};
use crate::support::*;
use crate::viewer::window::Window;

fn record(prefix: &str, scenario: &str) -> Lab {
    let lab = Lab::new();
    lab.sh(&format!("{prefix} -- {}", pytorch(PYTORCH, scenario))).succeeded();
    lab
}

const RECORD: &str = "vramtrace record --simulate";

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn training_and_generating_give_pytorchs_own_figures() {
    check_models(PYTORCH, "");
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn so_do_expandable_segments() {
    check_models(PYTORCH, "expandable_segments:True");
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn so_does_a_cuda_graph() {
    assert_equals_pytorch(&record(RECORD, "graph"));
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn a_leak_is_at_the_users_line_and_every_command_leads_with_the_tensors() {
    let [leaking, healthy] = ["leak", "healthy"].map(|how| record(RECORD, &format!("serve {how}")));
    assert_verdict(&leaking, "pytorch", PYTORCH_SCRIPT, true);
    assert_verdict(&healthy, "pytorch", PYTORCH_SCRIPT, false);

    let line = |mark| format!("pytorch.py:{}", line_of(PYTORCH_SCRIPT, mark));
    let text = leaking.text("run.vram --stacks");
    assert!(text.contains("AddmmBackward0") && text.contains(&line("backward")), "{text}");
    assert!(text.contains("→ linear") && text.contains("→ cuBLAS workspace"), "{text}");
    assert!(text.find("PyTorch's tensors on GPU 0").unwrap() < text.find("Simulated GPU").unwrap(), "{text}");

    let over = leaking.sh("vramtrace check run.vram --max-peak 200MiB");
    assert!(over.status.code() == Some(1) && over.stdout.contains(&line("leak")), "{}", over.stdout);
    let difference = leaking.words(&format!("diff '{}' run.vram", healthy.path("run.vram").display()));
    assert!(
        difference.find(&line("leak")).unwrap() < difference.find("Slabs are listed").unwrap(),
        "{difference}"
    );

    let mut window = Window::open(leaking.path("run.vram"));
    window.read(&format!("Leak in PyTorch's tensors on GPU 0: {}", line("leak")));
    window.click("Ledger");
    window.read("fragmented: gaps between tensors");
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn two_threads_in_backward_each_get_their_own_line() {
    let report = record(RECORD, "two_backwards").report("run.vram");
    let sites = list(&tensors(&report, "pytorch", 0)["allocating_sites"]);
    let at = |mark| {
        let here = || sites.iter().filter(|site| site["line"] == line_of(PYTORCH_SCRIPT, mark));
        ["count", "bytes"].map(|field| here().map(|site| site[field].as_u64().unwrap()).sum::<u64>())
    };
    // Each of the 5 passes has one scalar, and two gradients for each of its 200 operations.
    let expected = |floats: u64| [5 * 401, 5 * (4 + 400 * 4 * floats)];
    assert_eq!([at("first backward"), at("second backward")], [expected(1000), expected(3000)]);
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn a_refusal_has_its_line_and_its_cause() {
    for (how, cause, lines) in
        [("fragmented", "fragmentation", &["refused"][..]), ("leak", "leak", &["refused", "hoard"])]
    {
        let lab = record(&format!("{RECORD} --card 2GiB"), &format!("run_out {how}"));
        assert_equals_pytorch(&lab);
        let report = lab.report("run.vram");
        let shortage = &tensors(&report, "pytorch", 0)["out_of_memory"][0];
        assert_eq!(json!([finding_kinds(&report)[0], shortage["cause"]]), json!(["out_of_memory", cause]));
        assert!(lines.iter().any(|mark| shortage["line"] == line_of(PYTORCH_SCRIPT, mark)), "{shortage}");
    }
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn without_its_cache_the_drivers_view_has_the_line() {
    for setting in ["PYTORCH_NO_CUDA_MEMORY_CACHING=1", "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync"] {
        let report = record(&format!("{setting} {RECORD}"), "serve leak").report("run.vram");
        assert_eq!(report["sub_allocators"], json!([]), "{setting}");
        assert_eq!(growing(&report), [json!([line_of(PYTORCH_SCRIPT, "leak"), 150 << 20])], "{setting}");
    }
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn on_a_mismatch_the_hook_stands_down_and_nothing_is_claimed() {
    let lab = Lab::new();
    let outcome = lab.record(&pytorch(PYTORCH, "miscount")).succeeded();
    assert_eq!(outcome.stderr.matches("not recording PyTorch's tensors").count(), 1, "{}", outcome.stderr);
    let report = lab.report("run.vram");
    assert_eq!((finding_kinds(&report)[0], growing(&report)), ("only_slabs_visible", Vec::<Value>::new()));
    assert!(!finding_kinds(&report).contains(&"no_leaks"));
    assert_eq!(lab.sh("vramtrace check run.vram --no-leaks").status.code(), Some(3));
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn an_estimate_is_compared_with_the_tensors() {
    let lab = Lab::new();
    let config = json!({"model_type": "llama", "torch_dtype": "bfloat16", "num_hidden_layers": 8, "hidden_size": 1024,
        "intermediate_size": 3000, "num_attention_heads": 16, "num_key_value_heads": 4, "vocab_size": 32000,
        "tie_word_embeddings": false, "max_position_embeddings": 8192});
    lab.write("config.json", config.to_string());
    lab.record(&pytorch(PYTORCH, "prefill")).succeeded();
    let gpu = against(&lab, "config.json --tokens 512");
    assert_eq!(gpu["requested"]["actual_bytes"], truth(&lab)["statistics"][0]["requested_bytes.all.peak"]);
    // The rotary embedding's frequencies are loaded with the weights.
    let errors = ["weights", "KV cache"].map(|name| &row(&gpu, name)["error_bytes"]);
    assert!(errors[0].as_u64().is_some_and(|bytes| bytes < 8192) && errors[1] == 0, "{errors:?}");
    assert_eq!(row(&gpu, "cuBLAS workspaces")["actual_bytes"], 32 << 20);
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn pytorchs_profiler_still_gets_its_reports() {
    assert_equals_pytorch(&record(RECORD, "beside_the_profiler"));
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn the_cache_of_pinned_memory_gets_no_verdict() {
    let pinned = &record(RECORD, "load_pinned").report("run.vram")["pinned_host"][0];
    assert!(pinned["live_bytes"].as_u64().unwrap() >= 8 << 20);
    assert_eq!(json!([pinned["leaks"], pinned["settled"]]), json!([[], []]));
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn an_installed_server_that_ends_by_ctrl_c() {
    let lab = Lab::new();
    lab.sh("mkdir -p env/bin env/site-packages").succeeded();
    lab.write(
        "env/bin/serve",
        "import sys\nsys.path.append('env/site-packages')\nfrom server import main\nsys.exit(main())\n",
    );
    let server = [
        "import torch",
        "kept = []",
        "def main():",
        "    weights = torch.empty(1 << 26, device='cuda')",
        "    for _ in range(1000):",
        "        kept.append(torch.ones(256, device='cuda') * 2)",
        "    raise KeyboardInterrupt",
    ];
    lab.write("env/site-packages/server.py", server.join("\n"));
    let outcome = lab.record(&format!("{} \"$PWD/env/bin/serve\"", python_with_pytorch(PYTORCH)));
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&outcome.status), Some(2), "{}", outcome.stderr);
    let (report, text) = (lab.report("run.vram"), lab.text("run.vram"));
    assert_eq!(tensors(&report, "pytorch", 0)["peak_sites"][0]["line"], 4);
    assert_eq!(growing(&report), [json!([6, 1000 * 1024])]);
    assert!(text.contains("kept until Python shut down") && !text.contains("No line numbers"), "{text}");
}
