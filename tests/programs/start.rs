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
        Some("on-and-off") => {
            let stream = CudaContext::new(0)?.default_stream();
            let resident_pages =
                || Some(std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.to_owned());
            for round in 0..60 {
                let _recording = vramtrace::builder().start()?;
                drop(stream.alloc_zeros::<u8>(100 + round)?);
                let stats = vramtrace::stats()?;
                assert_eq!(
                    (stats.has_earlier_memory, stats.devices[0].peak_bytes),
                    (true, 100 + round as u64)
                );
                println!("{}", resident_pages().unwrap_or_default());
            }
        }
        Some("again") => {
            let first = vramtrace::start("first.vram")?;
            let stream = CudaContext::new(0)?.default_stream();
            let earlier = stream.alloc_zeros::<u8>(70)?;
            drop(first);
            let _second = vramtrace::start("run.vram")?;
            drop(earlier);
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
