//! candle's own Llama-3-8B with zero weights: one prompt, then a decoding loop with a leak.

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama};

const PROMPT_TOKENS: usize = 512;
const DECODED_TOKENS: usize = 20;

pub fn serve() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let config = llama_3_8b();
    let weights = VarBuilder::zeros(DType::BF16, &device);
    let model = Llama::load(weights, &config)?; // site: weights
    let mut cache = Cache::new(true, DType::BF16, &config, &device)?;

    let prompt = Tensor::zeros((1, PROMPT_TOKENS), DType::U32, &device)?;
    model.forward(&prompt, 0, &mut cache)?; // site: prefill

    for position in PROMPT_TOKENS..PROMPT_TOKENS + DECODED_TOKENS {
        let token = Tensor::zeros((1, 1), DType::U32, &device)?;
        let logits = model.forward(&token, position, &mut cache)?;
        std::mem::forget(logits.copy()?); // site: leak
    }
    println!("decoded {DECODED_TOKENS} tokens");
    Ok(())
}

pub fn llama_3_8b() -> Config {
    Config {
        hidden_size: 4096,
        intermediate_size: 14336,
        vocab_size: 128_256,
        num_hidden_layers: 32,
        num_attention_heads: 32,
        num_key_value_heads: 8,
        use_flash_attn: false,
        rms_norm_eps: 1e-5,
        rope_theta: 500_000.0,
        bos_token_id: None,
        eos_token_id: None,
        rope_scaling: None,
        max_position_embeddings: 8192,
        tie_word_embeddings: false,
    }
}
