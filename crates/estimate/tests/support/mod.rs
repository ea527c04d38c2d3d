//! Files for the estimator to read.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use vramtrace_estimate::{Estimate, Input, Workload};

pub fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    std::fs::write(folder.join(name), contents).unwrap();
    folder.join(name)
}

pub fn estimate_of(path: &Path, workload: &Workload) -> Result<Estimate, String> {
    match Input::open(path).map_err(|error| error.to_string())? {
        Input::Model(model) => model.estimate(workload).map_err(|error| error.to_string()),
        Input::Own(_) => Err("not a model".to_owned()),
    }
}

/// `dimensions` are the layers, hidden size, MLP width, heads, KV heads and vocabulary.
pub fn config(model_type: &str, dimensions: [u64; 6], more: Value) -> Value {
    let keys = [
        "num_hidden_layers",
        "hidden_size",
        "intermediate_size",
        "num_attention_heads",
        "num_key_value_heads",
        "vocab_size",
    ];
    let mut config = json!({"model_type": model_type, "torch_dtype": "bfloat16"});
    keys.into_iter().zip(dimensions).for_each(|(key, size)| config[key] = size.into());
    config.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    config
}
