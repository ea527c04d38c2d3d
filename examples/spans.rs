//! The `tracing` spans that a program already has, as tags and steps. Needs the feature `tracing`.
//!
//! ```text
//! cargo build --example spans
//! cargo run -- simulate -- target/debug/examples/spans   # or run it directly, on a GPU
//! cargo run -- report run.vram
//! ```

use cudarc::driver::CudaContext;
use tracing::{info_span, trace_span};
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    tracing_subscriber::registry()
        .with(vramtrace::TracingLayer::new().field("model").step("request").build())
        .init();
    let stream = CudaContext::new(0)?.default_stream();

    for model in ["small", "large"] {
        let _request = info_span!("request", model, prompt = "never stored").entered();
        let _scores = trace_span!("attention").in_scope(|| stream.alloc_zeros::<f32>(1 << 20))?;
        let _hidden = trace_span!("mlp").in_scope(|| stream.alloc_zeros::<f32>(1 << 18))?;
    }
    Ok(())
}
