//! `sizes llama|mixtral|bert BATCHxTOKENS...`: serves one request of each size, as a step with those tags.

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::{bert, llama, mixtral};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Serve = Box<dyn Fn(&Tensor) -> candle_core::Result<Tensor>>;

fn load(model: &str, device: &Device) -> Result<Serve> {
    let (weights, device) = (VarBuilder::zeros(DType::BF16, device), device.clone());
    Ok(match model {
        "llama" => {
            let config = candle_llama::llama_3_8b();
            let model = llama::Llama::load(weights, &config)?;
            let cache = llama::Cache::new(true, DType::BF16, &config, &device)?;
            Box::new(move |tokens| model.forward(tokens, 0, &mut cache.clone()))
        }
        "mixtral" => {
            // Mixtral-8x7B's, with 2 of its 32 layers. candle runs it only in f32.
            let config = serde_json::json!({
                "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 2,
                "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_act": "silu",
                "max_position_embeddings": 32768, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": 4096,
                "num_experts_per_tok": 2, "num_local_experts": 8, "use_flash_attn": false,
            });
            let model = mixtral::Model::new(&serde_json::from_value(config)?, weights.to_dtype(DType::F32))?;
            Box::new(move |tokens| model.clone().forward(tokens, 0))
        }
        _ => {
            let config = bert::Config { max_position_embeddings: 8192, ..Default::default() };
            let model = bert::BertModel::load(VarBuilder::zeros(DType::F32, &device), &config)?;
            Box::new(move |tokens| model.forward(tokens, tokens, None))
        }
    })
}

fn main() -> Result<()> {
    let _recording = vramtrace::start("run.vram")?;
    let mut arguments = std::env::args().skip(1);
    let device = Device::new_cuda(0)?;
    let serve = load(&arguments.next().ok_or("expected a model")?, &device)?;
    vramtrace::mark("loaded");
    for size in arguments {
        let (batch, tokens) = size.split_once('x').ok_or("expected a size such as 1x512")?;
        let _request = vramtrace::tag("batch", batch).tag("tokens", tokens).step("request").enter();
        serve(&Tensor::zeros((batch.parse::<usize>()?, tokens.parse()?), DType::U32, &device)?)?;
    }
    Ok(())
}
