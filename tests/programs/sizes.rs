//! `MODEL BATCHxTOKENS...`: serves a request of each size beside 10 GiB of weights, and records to `run.vram`.

use std::sync::Arc;

use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream};

fn main() -> Result<()> {
    let _recording = vramtrace::start("run.vram")?;
    let mut arguments = std::env::args().skip(1);
    let model = arguments.next().context("expected a model")?;
    let stream = &CudaContext::new(0)?.default_stream();
    let _weights = stream.alloc_zeros::<u8>(10 << 30)?;
    for (id, size) in arguments.enumerate() {
        let (batch, tokens) = size.split_once('x').context("expected a size such as 1x512")?;
        let sizes = vramtrace::tag("batch", batch).tag("tokens", tokens);
        let _request = sizes.tag("id", 100_000 + id * 7).step("request").enter();
        let mut random = fastrand::Rng::with_seed(id as u64);
        let mut cache = Vec::new();
        for _ in 0..8 {
            cache.push(layer(stream, &model, batch.parse()?, tokens.parse()?, &mut random)?);
        }
    }
    Ok(())
}

/// The MLP holds the peak up to 2,048 tokens, and attention from there on.
fn layer(
    stream: &Arc<CudaStream>,
    model: &str,
    batch: usize,
    tokens: usize,
    random: &mut fastrand::Rng,
) -> Result<CudaSlice<u8>> {
    let keys = stream.alloc_zeros::<u8>(4096 * batch * tokens)?;
    let scores = match model {
        "padded" => tokens.next_power_of_two().pow(2),
        "cubic" => tokens.pow(3) / 256,
        _ => tokens.pow(2),
    };
    drop(stream.alloc_zeros::<u8>(64 * batch * scores)?); // site: attention
    if model == "small-cubic" {
        drop(stream.alloc_zeros::<u8>(tokens.pow(3) / 512)?);
    }
    if model == "long-path" && tokens >= 1024 {
        drop(stream.alloc_zeros::<u8>(1 << 30)?);
    }
    let width = if model == "wide" { 256 << 10 } else { 128 << 10 };
    let _hidden = stream.alloc_zeros::<u8>(width * batch * tokens)?; // site: mlp
    if model == "experts" {
        let mut routed = [0; 8];
        (0..2 * batch * tokens).for_each(|_| routed[random.usize(..8).min(random.usize(..8))] += 1);
        for rows in routed.into_iter().filter(|rows| *rows > 0) {
            drop(stream.alloc_zeros::<u8>(rows << 16)?);
        }
    }
    Ok(keys)
}
