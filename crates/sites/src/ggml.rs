//! Says what llama.cpp wanted a buffer for, by the function that asked. This works in a static build too.

use vramtrace_format::Location;

/// The starts of the functions' names.
const PURPOSES: [(&str, &str); 8] = [
    ("ggml_cuda_pool", "scratch"),
    ("ggml_gallocr_", "compute buffer"),
    ("ggml_backend_sched_reserve", "compute buffer"),
    ("llama_kv_cache", "KV cache"),
    ("llama_memory_recurrent", "KV cache"),
    ("llama_model::load_tensors", "weights"),
    ("llama_model_loader::", "weights"),
    ("llm_load_tensors", "weights"),
];
const LIBRARY_FUNCTIONS: [&str; 6] =
    ["ggml_", "llama_model", "llama_context::", "llama_init_from", "llama_decode", "llama_cpp_2::"];

pub fn purpose(location: &Location) -> Option<&'static str> {
    let function = location.function.as_deref()?;
    PURPOSES.into_iter().find(|(start, _)| function.starts_with(start)).map(|(_, purpose)| purpose)
}

/// For a function that is linked into the program, and has no source path to go by.
pub fn is_its_function(function: &str) -> bool {
    LIBRARY_FUNCTIONS
        .into_iter()
        .chain(PURPOSES.map(|(start, _)| start))
        .any(|start| function.starts_with(start))
}
