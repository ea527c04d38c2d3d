//! States what each part should take. `vramtrace estimate --against run.vram` then finds the miss.
//!
//! ```text
//! cargo build --example estimate
//! cargo run -- simulate -- target/debug/examples/estimate   # or run it directly, on a GPU
//! cargo run -- estimate --against run.vram
//! ```

use cudarc::driver::CudaContext;
use vramtrace::Allocator;

const LAYERS: usize = 8;
const WEIGHTS_PER_LAYER: usize = 4 << 20;
const KV_PER_LAYER: usize = 1 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    // Worked out for two bytes a value.
    vramtrace::estimate("part", "weights", (2 * LAYERS * WEIGHTS_PER_LAYER) as u64);
    vramtrace::estimate("part", "kv", (2 * LAYERS * KV_PER_LAYER) as u64);

    let gpu = Allocator::new(CudaContext::new(0)?.default_stream());
    let mut layers = Vec::new();
    for _ in 0..LAYERS {
        let weights =
            vramtrace::tag("part", "weights").run(|| gpu.zeros::<u16>("layer", WEIGHTS_PER_LAYER))?;
        let kv = vramtrace::tag("part", "kv").run(|| gpu.zeros::<f32>("cache", KV_PER_LAYER))?; // site: kv
        layers.push((weights, kv));
    }
    Ok(())
}
