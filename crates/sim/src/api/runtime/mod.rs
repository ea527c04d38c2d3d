//! The CUDA runtime.
//!
//! Like NVIDIA's, it is a client of the driver. It looks each function up afresh, so that its calls pass
//! whatever has hooked them.

pub(super) mod client;
mod devices;
mod errors;
mod forwarded;
mod launch;
mod memory;
mod properties;
