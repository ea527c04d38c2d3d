//! A host on cudarc 0.13, which looks up the whole driver at once.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    let gpu = cudarc::driver::CudaDevice::new(0)?;
    let _weights = gpu.alloc_zeros::<f32>(1 << 20)?;
    for _ in 0..100 {
        let _request = vramtrace::tag("route", "/generate").step("request").enter();
        let _scores = gpu.alloc_zeros::<f32>(1 << 18)?;
        std::mem::forget(gpu.alloc_zeros::<f32>(1000)?); // site: leak
    }
    println!("{}", vramtrace::stats()?.devices[0].allocated_bytes);
    Ok(())
}
