//! The KV cache on one GPU, with the state of the layers that have none.

use crate::shape::{Cache, Length, Shape};
use crate::tensor::Split;
use crate::{Count, Format, Workload};

pub fn caches(shape: &Shape, workload: &Workload) -> Vec<Cache> {
    let usual = |layers, length| match shape.latent {
        // Every head reads all of it, so it cannot be split.
        Some(latent) if !workload.expands_latents => {
            Cache { layers, values: latent.kv_rank + latent.rotary_size, split: Split::Whole, length }
        }
        _ => shape.usual_cache(layers, length),
    };
    let window = shape.window.filter(|_| !workload.keeps_all_kv);
    let sliding = window.map(|window| usual(window.layers, Length::Window(window.tokens)));
    let full = usual(shape.cached_layers - window.map_or(0, |window| window.layers), Length::EveryToken);
    sliding.into_iter().chain([full]).chain(shape.extra_caches.iter().copied()).collect()
}

/// Of one token, in all of the cache's layers.
fn token_bytes(cache: &Cache, workload: &Workload, format: Format) -> Count {
    cache.layers * format.bytes(cache.split.share(cache.values, workload.gpus.into()))
}

/// In all layers whose cache grows, sliding or not.
pub fn bytes_per_token(shape: &Shape, workload: &Workload, format: Format) -> Count {
    let growing =
        caches(shape, workload).into_iter().filter(|cache| !matches!(cache.length, Length::Fixed(_)));
    growing.map(|cache| token_bytes(&cache, workload, format)).sum()
}

pub fn bytes(shape: &Shape, workload: &Workload, tokens: Count, format: Format, dtype: Format) -> Count {
    let kept = |cache: &Cache| match cache.length {
        Length::EveryToken => tokens,
        Length::Window(most) => tokens.min(most),
        Length::Fixed(always) => always,
    };
    let cached: Count =
        caches(shape, workload).iter().map(|cache| kept(cache) * token_bytes(cache, workload, format)).sum();
    let state = shape.state.layers
        * (dtype.bytes(shape.state.convolution) + Format::F32.bytes(shape.state.recurrent));
    Count::from(workload.batch) * (cached + state.div_ceil(workload.gpus.into()))
}
