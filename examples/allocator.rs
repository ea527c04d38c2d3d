//! Named allocations, and a budget that refuses.
//!
//! ```text
//! cargo build --example allocator
//! cargo run -- simulate -- target/debug/examples/allocator   # or run it directly, on a GPU
//! cargo run -- report run.vram
//! ```

use vramtrace::cudarc::driver::CudaContext;
use vramtrace::{AllocError, Allocator};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;

    let stream = CudaContext::new(0)?.default_stream();
    let gpu = Allocator::new(stream).with_budget("part", "kv", 64 << 20);
    let _weights = gpu.upload("weights", &vec![0.5f32; 1 << 20])?;

    let kv = gpu.with_tag("part", "kv");
    let _keys = kv.zeros::<f32>("keys", 10 << 20)?; // site: keys
    if let Err(AllocError::OverBudget(refusal)) = kv.zeros::<f32>("values", 10 << 20) {
        println!("{refusal}");
    }
    Ok(())
}
