//! What a test of memory use looks like. Its second assertion fails, and names the line.
//!
//! ```text
//! cargo build --example assertions
//! cargo run -- simulate -- target/debug/examples/assertions   # or run it directly, on a GPU
//! ```

use cudarc::driver::{CudaContext, DriverError};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    vramtrace::ensure_started();
    let stream = CudaContext::new(0)?.default_stream();
    let mut masks = Vec::new();

    let (outcome, memory) = vramtrace::measure(|| {
        let _scores = stream.alloc_zeros::<f32>(512 * 512)?;
        masks.push(stream.alloc_zeros::<u8>(512 * 512)?); // site: mask
        Ok::<(), DriverError>(())
    });
    outcome?;
    memory.assert_peak_at_most(2 << 20);
    memory.assert_nothing_left();
    Ok(())
}
