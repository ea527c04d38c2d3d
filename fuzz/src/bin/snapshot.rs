#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = if input.starts_with(b"\x89VRAM") { input.to_vec() } else { vramtrace_fuzz::framed(input) };
    vramtrace_fuzz::analyse(&file, &Default::default());
});
