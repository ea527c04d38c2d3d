#![no_main]

use vramtrace_estimate::{Input, Workload};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().expect("a folder");
    let name = match input {
        [b'G', ..] => "model.gguf",
        [b'{', ..] => "config.json",
        _ => "model.safetensors",
    };
    let path = folder.path().join(name);
    std::fs::write(&path, input).expect("room for a file");
    if let Ok(Input::Model(model)) = Input::open(&path) {
        let _ = model.estimate(&Workload { tokens: Some(100), ..Workload::default() });
    }
});
