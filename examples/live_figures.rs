//! Figures from inside the program, with no file: as numbers, as a table and for Prometheus.
//!
//! ```text
//! cargo build --example live_figures
//! cargo run -- simulate -- target/debug/examples/live_figures   # or run it directly, on a GPU
//! ```

use cudarc::driver::CudaContext;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::builder().start()?;
    let stream = CudaContext::new(0)?.default_stream();
    let _weights = vramtrace::tag("part", "weights").run(|| stream.alloc_zeros::<u8>(256 << 20))?;

    for tokens in [4096, 512] {
        vramtrace::reset_peak();
        drop(stream.alloc_zeros::<u8>(tokens * tokens)?);
        println!("{tokens} tokens peak at {} bytes", vramtrace::stats()?.devices[0].peak_bytes);
    }
    println!("\n{}\n\n{}", vramtrace::stats()?, vramtrace::prometheus());
    Ok(())
}
