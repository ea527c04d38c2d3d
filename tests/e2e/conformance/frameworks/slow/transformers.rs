//! Estimates beside what transformers makes of the same configs, and what it takes to run them.

use serde_json::json;

use crate::conformance::frameworks::support::*;
use crate::support::*;

#[test]
#[ignore = "needs transformers 5: conformance/run --all runs it"]
fn every_family_has_the_parameters_and_the_cache_that_transformers_builds() {
    let (lab, newer) = (Lab::new(), format!("PYTHONPATH='{}/transformers-5/site-packages:", frameworks()));
    let python = python_with_pytorch(PYTORCH).replace("PYTHONPATH='", &newer);
    let script =
        format!("vramtrace simulate -- {python} '{REPOSITORY}/conformance/frameworks/model_sizes.py'");
    let cases: Vec<serde_json::Value> = serde_json::from_str(&lab.sh(&script).succeeded().stdout).unwrap();
    assert!(cases.len() > 60);
    for case in cases {
        let estimate =
            |tokens| lab.json(&format!("estimate {} --tokens {tokens} --dtype f32", case["folder"]));
        let short = estimate(7);
        assert_eq!(short["parameters"], *known(&case["parameters"]), "{case}: {}", short["notes"]);
        for cache in list(&case["caches"]) {
            let [tokens, values] = ["tokens", "values"].map(|field| cache[field].as_u64().unwrap());
            assert_eq!(estimate(tokens)["kv_bytes"], 4 * values, "{case}, for {tokens} tokens");
        }
    }
}

#[test]
#[ignore = "needs PyTorch: conformance/run --all runs it"]
fn fused_attention_and_experts_are_overestimated_by_no_more_than_the_docs_say() {
    for (family, most_percent) in [("llama", 4), ("mixtral", 9)] {
        let lab = Lab::new();
        let mut config = json!({"model_type": family, "torch_dtype": "bfloat16", "num_hidden_layers": 3, "hidden_size": 4096,
            "intermediate_size": 14_336, "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 32_000});
        if family == "mixtral" {
            (config["num_local_experts"], config["num_experts_per_tok"]) = (8.into(), 2.into());
        }
        lab.write("config.json", config.to_string());
        lab.sh(&format!("vramtrace simulate -- {}", pytorch(PYTORCH, "fused_prefill . 4096"))).succeeded();
        let measured = truth(&lab)["statistics"][0]["requested_bytes.all.peak"].as_u64().unwrap();
        let estimated = lab.json("estimate config.json --attention fused --tokens 4096")["requested_bytes"]
            .as_u64()
            .unwrap();
        assert!(
            (measured..=measured + measured * most_percent / 100).contains(&estimated),
            "{family}: {estimated} for {measured}"
        );
    }
}
