//! Tags, steps and marks: three requests are enough to show what each leaves behind.
//!
//! ```text
//! cargo build --example steps
//! cargo run -- simulate -- target/debug/examples/steps   # or run it directly, on a GPU
//! cargo run -- report run.vram
//! cargo run -- diff run.vram --from loaded --to served
//! ```

use cudarc::driver::CudaContext;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    let stream = CudaContext::new(0)?.default_stream();
    let _weights = vramtrace::tag("phase", "load").run(|| stream.alloc_zeros::<f32>(8 << 20))?;
    vramtrace::mark("loaded");

    let mut history = Vec::new();
    for prompt_tokens in [100, 2000, 300] {
        let _request = vramtrace::tag("prompt_tokens", prompt_tokens).step("request").enter();
        let _kv_cache = stream.alloc_zeros::<f32>(prompt_tokens * 1024)?;
        for _ in 0..16 {
            let _token = vramtrace::tag("phase", "decode").step("token").enter();
            let _logits = stream.alloc_zeros::<f32>(32_000)?;
        }
        history.push(stream.alloc_zeros::<f32>(1 << 18)?); // site: leak
    }
    vramtrace::mark("served");
    Ok(())
}
