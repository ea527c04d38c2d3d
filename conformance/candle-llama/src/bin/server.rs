//! A server with a leak. Each line of its standard input says how many requests to serve.

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (device, config) =
        (Device::new_cuda(0)?, Config { num_hidden_layers: 4, ..candle_llama::llama_3_8b() });
    let model = Llama::load(VarBuilder::zeros(DType::BF16, &device), &config)?;
    let (empty, mut history) = (Cache::new(true, DType::BF16, &config, &device)?, Vec::new());
    println!("ready");
    for line in std::io::stdin().lines() {
        for request in 0..line?.parse()? {
            let (mut cache, tokens) = (empty.clone(), 16 + request * 37 % 100);
            let logits = model.forward(&Tensor::zeros((1, tokens), DType::U32, &device)?, 0, &mut cache)?;
            for position in tokens..tokens + 3 {
                model.forward(&Tensor::zeros((1, 1), DType::U32, &device)?, position, &mut cache)?;
            }
            history.push(logits.copy()?); // site: leak
        }
        println!("done");
    }
    // As a server that is stopped, it frees nothing.
    std::process::exit(0)
}
