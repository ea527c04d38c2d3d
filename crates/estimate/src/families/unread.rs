//! Keys that may change a model's tensors, and that its family did not read.

use serde_json::Value;
use vramtrace_text::words::excerpt;

use crate::config::Config;

/// A key that has one of these in its name may change a tensor...
const SHAPING: &[&str] = &[
    "size",
    "dim",
    "head",
    "layer",
    "expert",
    "moe",
    "rank",
    "bias",
    "norm",
    "window",
    "attn",
    "attention",
    "mlp",
    "gate",
    "embed",
    "share",
    "kv",
    "ffn",
    "tower",
    "bit",
    "fp8",
    "fp4",
    "int8",
    "int4",
];
/// ...unless it also has one of these, which are about the arithmetic, training or generation.
const HARMLESS: &[&str] = &[
    "eps",
    "drop",
    "rope",
    "rotary",
    "_act",
    "scal",
    "coef",
    "softcap",
    "prob",
    "implementation",
    "output_attentions",
    "chunk_size_feed",
    "ngram",
    "ep_size",
    "temperature",
    "mtp",
    "nextn",
    "upcast",
    "dtype",
    "token_",
    "flash",
    "bidirectional",
    "multiplier",
    "_fp32",
    "prenorm",
    "loss",
    "overlap",
    "original_max_position",
    "dual_chunk",
];
const KEYS_SHOWN: usize = 5;

/// The family knows that `ignored` change nothing.
pub fn keys(config: &Config, ignored: &[&str]) -> Vec<String> {
    let has_any = |key: &str, words: &[&str]| words.iter().any(|word| key.contains(word));
    config
        .entries()
        .filter(|(key, value)| has_any(key, SHAPING) && !has_any(key, HARMLESS) && !is_off(value))
        .filter(|(key, _)| !config.was_asked_for(key) && !ignored.contains(key))
        .map(|(key, _)| config.full_name(key))
        .collect()
}

/// A sentence that names the keys, if there are any.
pub fn doubt(keys: &[String]) -> Option<String> {
    let keys: Vec<_> = keys.iter().take(KEYS_SHOWN).map(|key| excerpt(key)).collect();
    (!keys.is_empty()).then(|| {
        format!(
            "The config sets {}, which may change the model's tensors and is not understood.",
            keys.join(", ")
        )
    })
}

fn is_off(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => {
            ["", "none", "absolute", "sans_pos", "full_attention"].contains(&text.as_str())
        }
        Value::Array(list) => list.iter().all(is_off),
        Value::Object(keys) => keys.is_empty(),
    }
}
