fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    Ok(vramtrace::tag("model", "llama").run(candle_llama::serve)?)
}
