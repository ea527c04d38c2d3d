fn main() -> candle_core::Result<()> {
    candle_llama::serve()
}
