//! A host with cudarc's default features, which shares its stream with the allocator.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    let gpu = cudarc::driver::CudaContext::new(0)?.default_stream();
    let _weights = vramtrace::Allocator::new(gpu.clone()).zeros::<f32>("weights", 1 << 20)?;
    for _ in 0..100 {
        let _request = vramtrace::tag("route", "/generate").step("request").enter();
        let _scores = gpu.alloc_zeros::<f32>(1 << 18)?;
        std::mem::forget(gpu.alloc_zeros::<f32>(1000)?); // site: leak
    }
    println!("{}", vramtrace::stats()?.devices[0].allocated_bytes);
    Ok(())
}
