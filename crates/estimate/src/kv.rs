//! The KV cache on one GPU.

use crate::shape::Shape;
use crate::{Count, Format, Workload};

/// Of one token in one layer.
pub fn bytes_per_layer(shape: &Shape, workload: &Workload, format: Format) -> Count {
    format.bytes(match shape.latent {
        // Every head reads all of it, so it cannot be split.
        Some(latent) if !workload.expands_latents => latent.kv_rank + latent.rotary_size,
        _ => shape.kv_heads_on_each(workload.gpus.into()) * (shape.head_size + shape.value_size()),
    })
}

pub fn bytes(shape: &Shape, workload: &Workload, tokens: Count, format: Format) -> Count {
    let window = shape.window.filter(|_| !workload.keeps_all_kv);
    let dropped = window.map_or(0, |window| window.layers * tokens.saturating_sub(window.tokens));
    Count::from(workload.batch) * (shape.layers * tokens - dropped) * bytes_per_layer(shape, workload, format)
}
