fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    Ok(candle_llama::serve()?)
}
