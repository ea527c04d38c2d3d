//! The frameworks that only `conformance/run --all` installs and builds.

mod burn;
mod cudarc;
mod llama_cpp;
mod onnxruntime;
mod other_pytorches;
mod tch;
mod transformers;
