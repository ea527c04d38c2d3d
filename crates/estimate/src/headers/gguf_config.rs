//! A GGUF file's metadata as the config that it was converted from.

use serde_json::{Map, Value};
use vramtrace_text::words::excerpt;

use super::StoredTensor;
use super::gguf::Metadata;
use crate::config::Config;

/// A config's key, and GGUF's after the architecture's name. Of two for one key, the later wins.
const KEYS: [(&str, &str); 21] = [
    ("num_hidden_layers", "block_count"),
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("vocab_size", "vocab_size"),
    ("max_position_embeddings", "context_length"),
    ("num_attention_heads", "attention.head_count"),
    ("num_key_value_heads", "attention.head_count_kv"),
    ("head_dim", "attention.key_length"),
    ("head_dim", "attention.key_length_mla"),
    ("v_head_dim", "attention.value_length"),
    ("v_head_dim", "attention.value_length_mla"),
    ("sliding_window", "attention.sliding_window"),
    ("q_lora_rank", "attention.q_lora_rank"),
    ("kv_lora_rank", "attention.kv_lora_rank"),
    ("qk_rope_head_dim", "rope.dimension_count"),
    ("num_experts", "expert_count"),
    ("num_experts_per_tok", "expert_used_count"),
    ("moe_intermediate_size", "expert_feed_forward_length"),
    ("shared_expert_intermediate_size", "expert_shared_feed_forward_length"),
    ("n_shared_experts", "expert_shared_count"),
    ("first_k_dense_replace", "leading_dense_block_count"),
];

/// The architectures whose shapes need no more than `KEYS`, as `model_type` has them.
const COMPLETE: [&str; 14] = [
    "llama",
    "mixtral",
    "mistral",
    "qwen2",
    "qwen2moe",
    "qwen3",
    "qwen3moe",
    "gemma",
    "gemma2",
    "gemma3",
    "phi3",
    "deepseek",
    "deepseek2",
    "gpt2",
];

/// A sentence, if the metadata may say more about the shapes than `config` has.
pub fn doubt(config: &Config) -> Option<String> {
    let architecture = config.text("model_type").filter(|name| !COMPLETE.contains(name))?;
    Some(format!(
        "Only the usual keys of the metadata are read, and {:?} may have others.",
        excerpt(architecture)
    ))
}

pub fn config(metadata: &Metadata, tensors: &[StoredTensor]) -> Config {
    let architecture = metadata.get("general.architecture").and_then(Value::as_str);
    // GGUF leaves these out where they have their usual values.
    let mut keys = Map::from_iter(
        ["q_lora_rank", "num_key_value_heads", "head_dim"].map(|key| (key.to_owned(), Value::Null)),
    );
    keys.insert(
        "tie_word_embeddings".to_owned(),
        tensors.iter().all(|tensor| tensor.name != "output.weight").into(),
    );
    for (key, own) in KEYS {
        let value = metadata.get(&format!("{}.{own}", architecture.unwrap_or_default()));
        keys.extend(value.map(|value| (key.to_owned(), for_every_layer(value).clone())));
    }
    let number = |key: &str| keys.get(key).and_then(Value::as_u64);
    let unrotated = number("head_dim")
        .zip(number("qk_rope_head_dim"))
        .and_then(|(all, rotated)| all.checked_sub(rotated));
    let is_mixtral = architecture == Some("llama") && number("num_experts") > Some(1);
    keys.insert("qk_nope_head_dim".to_owned(), unrotated.into());
    keys.insert("model_type".to_owned(), if is_mixtral { "mixtral".into() } else { architecture.into() });
    let embedding = tensors.iter().find(|tensor| tensor.name == "token_embd.weight");
    keys.extend(
        embedding.and_then(|tensor| Some(("vocab_size".to_owned(), (*tensor.dimensions.first()?).into()))),
    );
    Config::new(keys, String::new())
}

/// A list with one value for each layer stands for that value, if they are all the same.
fn for_every_layer(value: &Value) -> &Value {
    let list = value.as_array().map_or(&[][..], Vec::as_slice);
    list.first().filter(|first| list.iter().all(|other| other == *first)).unwrap_or(value)
}
