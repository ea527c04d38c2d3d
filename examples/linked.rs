//! A cudarc program that records itself.
//!
//! ```text
//! cargo build --example linked
//! cargo run -- simulate -- target/debug/examples/linked   # or run it directly, on a GPU
//! cargo run -- report run.vram
//! ```

use cudarc::driver::CudaContext;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;

    let stream = CudaContext::new(0)?.default_stream();
    let weights = stream.clone_htod(&vec![0.5f32; 1 << 20])?;
    for _ in 0..10 {
        let activations = stream.clone_dtod(&weights)?;
        std::mem::forget(activations);
    }
    println!("first weight: {}", stream.clone_dtoh(&weights)?[0]);
    Ok(())
}
