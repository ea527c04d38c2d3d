//! `requests llama|bert SHAPES REQUESTS`: serves requests, each of one of so many shapes.
//! With no requests, it fails after loading the weights.

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{self, BertModel};
use candle_transformers::models::llama::{Cache, Config, Llama};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (shapes, requests): (usize, usize) = (arguments[1].parse()?, arguments[2].parse()?);
    // From one part in `shapes` of the largest size to all of it, in no order.
    let sizes =
        |largest: usize| (0..requests).map(move |request| (request * 7919 % shapes + 1) * largest / shapes);
    let device = Device::new_cuda(0)?;
    if arguments[0] == "bert" {
        let model = BertModel::load(VarBuilder::zeros(DType::F32, &device), &bert::Config::default())?;
        for batch in sizes(32) {
            let tokens = Tensor::zeros((batch, 512), DType::U32, &device)?;
            model.forward(&tokens, &tokens, None)?;
        }
    } else {
        let config = Config { num_hidden_layers: 4, ..candle_llama::llama_3_8b() };
        let model = Llama::load(VarBuilder::zeros(DType::BF16, &device), &config)?; // site: weights
        let mut cache = Cache::new(false, DType::BF16, &config, &device)?;
        for tokens in sizes(2048) {
            let prompt = Tensor::zeros((1, tokens), DType::U32, &device)?;
            model.forward(&prompt, 0, &mut cache)?; // site: forward
        }
    }
    if requests == 0 { Err("the tokenizer is missing".into()) } else { Ok(()) }
}
