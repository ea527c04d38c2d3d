//! Decodes as many tokens as its argument says, and prints the milliseconds that one took.
//! With `untracked` after that, cudarc makes no CUDA events for its buffers.

use std::time::Instant;

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama};

fn main() -> Result<()> {
    let tokens = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("a number of tokens");
    let (device, config) = (Device::new_cuda(0)?, candle_llama::llama_3_8b());
    if std::env::args().nth(2).as_deref() == Some("untracked") {
        // SAFETY: The program has one stream, so no buffer needs an event to order its uses.
        unsafe { device.as_cuda_device()?.disable_event_tracking() };
    }
    let model = Llama::load(VarBuilder::zeros(DType::BF16, &device), &config)?;
    let mut cache = Cache::new(true, DType::BF16, &config, &device)?;
    let started = Instant::now();
    for position in 0..tokens {
        model.forward(&Tensor::zeros((1, 1), DType::U32, &device)?, position, &mut cache)?;
    }
    println!("ms: {}", started.elapsed().as_secs_f64() * 1e3 / tokens as f64);
    Ok(())
}
