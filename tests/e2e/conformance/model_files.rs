//! Weight files that others wrote: GPT-2's own, and those of the `gguf` package.

use serde_json::{Value, json};

use super::installed;
use crate::support::*;

#[test]
#[ignore = "needs GPT-2: the conformance suite runs it"]
fn gpt2s_weights_agree_with_its_config_once_its_masks_are_left_out() {
    let (lab, folder) = (Lab::new(), installed("VRAMTRACE_GPT2_DIR"));
    let [stored, by_config] =
        ["model.safetensors", "config.json"].map(|file| lab.json(&format!("estimate '{folder}/{file}'")));
    for field in ["parameters", "weights_bytes", "kv_bytes"] {
        assert_eq!(stored[field].as_u64().unwrap(), by_config[field], "{field}");
    }
    assert_eq!(stored["stored_bytes"], 4 * (124_439_808 + 12 * 1024 * 1024));
    let text = lab.words(&format!("estimate '{folder}'"));
    assert!(
        text.contains("12,582,912 more values (48.00 MiB) in 12 tensors such as h.0.attn.bias"),
        "{text}"
    );
}

#[test]
#[ignore = "needs the gguf package: the conformance suite runs it"]
fn gguf_files_have_the_sizes_that_their_writer_reads() {
    let lab = Lab::new();
    let script = format!(
        "PYTHONPATH='{}' python3 '{REPOSITORY}/tests/programs/write_gguf.py'",
        installed("VRAMTRACE_PYTHON_DIR")
    );
    let written: Value = serde_json::from_str(&lab.sh(&script).succeeded().stdout).unwrap();
    assert_eq!(list(&written).len(), 5);
    for file in list(&written) {
        let found = lab.json(&format!("estimate {} --tokens 1000", file["file"]));
        // Six layers, with 512 bytes a token in each. Five of Gemma's keep only 100 tokens.
        let kv = match file["architecture"].as_str().unwrap() {
            "gemma3" => 512 * (1000 + 5 * 100),
            _ => 512 * 6 * 1000,
        };
        assert_eq!(found["certainty"]["kv"] == "approximate", file["architecture"] == "unknown", "{file}");
        assert_eq!(
            json!([
                found["parameters"],
                found["weights_bytes"],
                found["certainty"]["weights"],
                found["kv_bytes"]
            ]),
            json!([file["parameters"], file["bytes"], "exact", kv]),
            "{file}"
        );
    }
}
