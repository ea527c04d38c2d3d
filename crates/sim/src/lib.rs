//! A simulated CUDA driver, as a shared library behind the real ABI. `docs/simulator.md` says what
//! it models. Kernels do not run.
//!
//! It knows nothing of the recorder, and keeps books of its own for tests to compare with.

#![cfg(target_os = "linux")]

mod api;
mod awkward;
mod cancel;
mod conditions;
mod error;
mod fault;
mod image;
mod machine;
mod model;
mod shares;
