//! A recording that stays small however long it runs, with snapshots on demand and by trigger.
//!
//! ```text
//! cargo build --example flight_recorder
//! cargo run -- simulate -- target/debug/examples/flight_recorder   # or run it directly, on a GPU
//! cargo run -- report run.oom-1.vram
//! ```

use cudarc::driver::CudaContext;
use vramtrace::Trigger;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::builder()
        .output("run.vram")
        .max_size(2 << 20)
        .snapshot_on(Trigger::OutOfMemory)
        .snapshot_on(Trigger::Sigusr2)
        .start()?;
    let stream = CudaContext::new(0)?.default_stream();

    for size in 1..=150_000 {
        drop(stream.alloc_zeros::<u8>(size)?);
    }
    vramtrace::snapshot("on-demand.vram")?;
    println!("1 TiB: {}", stream.alloc_zeros::<u8>(1 << 40).unwrap_err());
    Ok(())
}
