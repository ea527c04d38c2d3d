//! `prefill CONFIG.json TOKENS BATCH CHUNK [second-copy]`: one prompt through candle's Llama, in bf16.

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(&arguments[0])?)?.into_config(false);
    let (tokens, batch, chunk): (usize, usize, usize) =
        (arguments[1].parse()?, arguments[2].parse()?, arguments[3].parse()?);

    let device = Device::new_cuda(0)?;
    let weights = VarBuilder::zeros(DType::BF16, &device);
    let model = Llama::load(weights.clone(), &config)?;
    let mut _spare = None;
    if arguments.get(4).is_some_and(|miss| miss == "second-copy") {
        _spare = Some(weights.get((config.vocab_size, config.hidden_size), "lm_head")?); // site: copy
    }
    let mut cache = Cache::new(true, DType::BF16, &config, &device)?;
    for position in (0..tokens).step_by(chunk) {
        let prompt = Tensor::zeros((batch, chunk.min(tokens - position)), DType::U32, &device)?;
        model.forward(&prompt, position, &mut cache)?; // site: forward
    }
    Ok(())
}
