#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    vramtrace_fuzz::analyse(&[b"\x80", input.get(1..).unwrap_or_default()].concat(), &Default::default());
});
