//! `estimate`, and its comparison with a recording.

use serde_json::{Value, json};

use crate::support::*;

pub const SOURCE: &str = "model.c";
pub const MIB: u64 = 1 << 20;

/// With `./model` and its `config.json`.
pub fn model_lab() -> Lab {
    let lab = Lab::with("model");
    let config = json!({"model_type": "llama", "num_hidden_layers": 8, "hidden_size": 512, "intermediate_size": 1024,
        "num_attention_heads": 8, "vocab_size": 16384, "max_position_embeddings": 1024, "torch_dtype": "bfloat16"});
    std::fs::write(lab.path("config.json"), config.to_string()).unwrap();
    lab
}

/// The comparison for the first GPU. Its components must add up.
#[track_caller]
pub fn against(lab: &Lab, estimate: &str) -> Value {
    let gpu = lab.json(&format!("estimate {estimate} --against run.vram"))["against"]["devices"][0].clone();
    let sum: u64 = list(&gpu["components"]).iter().filter_map(|row| row["actual_bytes"].as_u64()).sum();
    assert_eq!(gpu["requested"]["actual_bytes"], sum);
    gpu
}

#[track_caller]
pub fn row<'a>(gpu: &'a Value, name: &str) -> &'a Value {
    let found = list(&gpu["components"]).iter().chain(list(&gpu["ledger"])).find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {gpu:#}"))
}

/// A row's error, and each of its lines with its part of that.
pub fn miss(row: &Value) -> Value {
    let mut lines: Vec<_> = list(&row["lines"])
        .iter()
        .map(|line| (line["line"].as_u64(), line["excess_bytes"].as_u64()))
        .collect();
    lines.sort();
    json!([row["error_bytes"], lines])
}

fn with_mistake(mistake: &str) -> (Lab, Value) {
    let lab = model_lab();
    lab.record(&format!("./model {mistake}"));
    let gpu = against(&lab, "config.json");
    (lab, gpu)
}

#[test]
fn a_faithful_run_has_its_weights_and_kv_cache_inferred_exactly() {
    let (lab, gpu) = with_mistake("none");
    for name in ["weights", "KV cache", "context and libraries"] {
        assert_eq!(miss(row(&gpu, name)), json!([0, []]), "{name}");
    }
    assert_eq!(row(&gpu, "activations")["actual_bytes"], 65 * MIB);
    assert!(row(&gpu, "activations")["error_bytes"].as_i64().unwrap() < 0);
    let text = lab.words("estimate config.json --against run.vram");
    assert!(
        text.contains("KV cache 16.00 MiB 16.00 MiB none inferred") && text.contains("SIMULATED"),
        "{text}"
    );
}

#[test]
fn a_second_copy_of_a_weight_is_named_whenever_it_was_made() {
    for mistake in ["second-copy", "early-copy"] {
        let (lab, gpu) = with_mistake(mistake);
        let line = line_of(SOURCE, mistake);
        assert_eq!(miss(row(&gpu, "weights")), json!([16 * MIB, [[line, 16 * MIB]]]));
        assert!(
            lab.words("estimate config.json --against run.vram")
                .contains(&format!("+16.00 MiB model.c:{line} in main"))
        );
    }
}

#[test]
fn a_kv_cache_in_f32_is_named_with_both_its_lines() {
    let (_, gpu) = with_mistake("kv-in-f32");
    let lines = ["keys", "values"].map(|mark| [line_of(SOURCE, mark), 8 * MIB]);
    assert_eq!(miss(row(&gpu, "KV cache")), json!([16 * MIB, lines]));
    assert!(row(&gpu, "KV cache")["remark"].as_str().unwrap().contains("f32"));
}

#[test]
fn an_idle_pool_is_named_with_the_line_that_grew_it() {
    let (_, gpu) = with_mistake("idle-pool");
    let idle = row(&gpu, "pools, reserved but idle");
    // The pool that is in use has up to one step of 32 MiB to spare.
    assert!((96 * MIB..128 * MIB).contains(&idle["error_bytes"].as_u64().unwrap()), "{idle}");
    assert_eq!(idle["lines"][0]["line"], line_of(SOURCE, "pool"));
}

#[test]
fn a_run_that_died_gives_only_lower_bounds() {
    let (_, gpu) = with_mistake("dies");
    assert_eq!(
        json!([gpu["refused"]["line"], gpu["refused"]["bytes"]]),
        json!([line_of(SOURCE, "scores"), 100u64 << 30])
    );
    let kv = row(&gpu, "KV cache");
    assert_eq!(
        json!([kv["actual_bytes"], kv["meaning"], kv["error_bytes"]]),
        json!([8 * MIB, "lower_bound", null])
    );
    assert!(gpu["requested"]["error_bytes"].as_u64().unwrap() > 99 << 30);
}

#[test]
fn a_paged_cache_is_a_budget_and_no_miss() {
    let (lab, gpu) = with_mistake("paged");
    let kv = row(&gpu, "KV cache");
    assert_eq!(
        json!([kv["actual_bytes"], kv["meaning"], kv["error_bytes"]]),
        json!([160 * MIB, "budget", null])
    );
    assert!(kv["remark"].as_str().unwrap().contains("room for 10,240 tokens"));
    assert_eq!(known(&gpu["requested"]["error_bytes"]), &with_mistake("none").1["requested"]["error_bytes"]);

    // A sub-allocator tells how much of its slab was in use: 207 pages of 128 KiB.
    lab.sh("vramtrace simulate -- sub_allocator && echo 'kv = \"25 MiB\"' > mine.toml").succeeded();
    let gpu = against(&lab, "mine.toml");
    assert_eq!(row(&gpu, "KV cache")["error_bytes"], 7 * MIB / 8);
    assert_eq!(row(&gpu, "KV budget, unused")["actual_bytes"], 817 * MIB / 8);
}

#[test]
fn the_programs_own_estimate_is_compared_by_tag() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- estimate").succeeded();
    let gpu = against(&lab, "");
    assert_eq!(miss(row(&gpu, "part=weights")), json!([0, []]));
    assert_eq!(
        miss(row(&gpu, "part=kv")),
        json!([16 * MIB, [[line_of("examples/estimate.rs", "kv"), 16 * MIB]]])
    );
    assert!(lab.text("run.vram").contains("part=kv 16.00 MiB 32.00 MiB +16.00 MiB (100.0%) tagged"));

    lab.sh("printf 'layer = \"60M\"\\ntypo = \"1M\"' > mine.toml").succeeded();
    let gpu = against(&lab, "mine.toml");
    assert_eq!(
        json!([row(&gpu, "layer")["error_bytes"], row(&gpu, "typo")["actual_bytes"]]),
        json!([4 * MIB, null])
    );
    let whole = &against(&lab, "0.1gb")["total"];
    assert_eq!(json!([whole["estimate_bytes"], whole["lines"][0]["bytes"]]), json!([100_000_000, 64 * MIB]));
}

#[test]
fn the_limits_of_a_card_are_where_the_verdict_changes() {
    let lab = model_lab();
    let fit = |flags: String| lab.json(&format!("estimate config.json --card 2GB {flags}"))["fit"].clone();
    let found = fit(String::new());
    assert_eq!(found["total_bytes"], 2048 * MIB);
    assert_eq!(found["longest_context"], json!({"fits": 1024, "may_fit": 1024, "is_models_limit": true}));
    let [fits, may_fit] = ["fits", "may_fit"].map(|field| found["largest_batch"][field].as_u64().unwrap());
    let verdicts = [fits, fits + 1, may_fit, may_fit + 1]
        .map(|batch| fit(format!("--batch {batch}"))["verdict"].clone());
    assert_eq!(verdicts, ["fits", "too_close", "too_close", "does_not_fit"]);
}
