//! The memory traffic of a small inference server, on plain cudarc. It has a bug: the logits of
//! each request are put aside for debugging, and dropped only at exit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError};

const LAYERS: usize = 8;
const HIDDEN: usize = 512;
const HEADS: usize = 8;
const VOCABULARY: usize = 32_000;
const REQUESTS: usize = 60;
const NEW_TOKENS: usize = 16;
/// Stands in for the time that kernels would take.
const LAYER_TIME: Duration = Duration::from_micros(100);

type Tensor = CudaSlice<f32>;

struct Model {
    stream: Arc<CudaStream>,
    embeddings: Tensor,
    layers: Vec<Tensor>,
}

impl Model {
    fn load(stream: Arc<CudaStream>) -> Result<Self, DriverError> {
        let embeddings = stream.alloc_zeros(VOCABULARY * HIDDEN)?;
        let mut layers = Vec::new();
        for _ in 0..LAYERS {
            layers.push(stream.alloc_zeros(12 * HIDDEN * HIDDEN)?);
        }
        Ok(Self { stream, embeddings, layers })
    }

    /// Returns the logits of each new token.
    fn generate(&self, prompt_tokens: usize) -> Result<Tensor, DriverError> {
        let mut kv_cache = self.stream.alloc_zeros(2 * LAYERS * (prompt_tokens + NEW_TOKENS) * HIDDEN)?;
        self.forward(prompt_tokens, prompt_tokens, &mut kv_cache)?;
        for token in 1..NEW_TOKENS {
            self.forward(1, prompt_tokens + token, &mut kv_cache)?;
        }
        let logits = self.stream.alloc_zeros(NEW_TOKENS * VOCABULARY)?;
        self.stream.synchronize()?;
        Ok(logits)
    }

    fn forward(&self, tokens: usize, context: usize, kv_cache: &mut Tensor) -> Result<(), DriverError> {
        let hidden = self.stream.clone_dtod(&self.embeddings.slice(..tokens * HIDDEN))?;
        for _ in &self.layers {
            let _scores: Tensor = self.stream.alloc_zeros(HEADS * tokens * context)?;
            self.stream.memcpy_dtod(&hidden, kv_cache)?;
            std::thread::sleep(LAYER_TIME);
        }
        Ok(())
    }
}

pub fn serve() -> Result<(), DriverError> {
    let model = Model::load(CudaContext::new(0)?.default_stream())?;
    let mut debug_log = HashMap::new();
    for request in 0..REQUESTS {
        let prompt_tokens = if request == 40 { 2048 } else { 128 + request * 389 % 896 };
        let logits = model.generate(prompt_tokens)?;
        debug_log.insert(request, model.stream.clone_dtod(&logits)?);
    }
    Ok(())
}
