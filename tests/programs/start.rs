//! The awkward ways to call `vramtrace::start`, one for each argument.

use cudarc::driver::CudaContext;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let leak = |bytes| CudaContext::new(0)?.default_stream().alloc_zeros::<u8>(bytes).map(std::mem::forget);
    match std::env::args().nth(1).as_deref() {
        Some("only-start") => println!("active: {}", vramtrace::start("run.vram")?.is_active()),
        Some("bad-path") => println!("{}", vramtrace::start("missing/run.vram").unwrap_err()),
        Some("twice") => {
            let _recording = vramtrace::start("run.vram")?;
            println!("{}", vramtrace::start("second.vram").unwrap_err());
            leak(100)?;
        }
        Some("late") => {
            // cudarc keeps the pointer to each function that it has called, the free among them.
            let stream = CudaContext::new(0)?.default_stream();
            drop(stream.alloc_zeros::<u8>(1)?);
            let _recording = vramtrace::start("run.vram")?;
            drop(stream.alloc_zeros::<u8>(100)?);
        }
        Some("exit") => {
            let _recording = vramtrace::start("run.vram")?;
            leak(100)?;
            std::process::exit(0);
        }
        other => panic!("unknown scenario {other:?}"),
    }
    Ok(())
}
