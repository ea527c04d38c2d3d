//! A program that a test has written, such as one around an edited copy of candle's Llama.

include!(env!("VRAMTRACE_CANDLE_PROGRAM"));
