//! burn's CUDA backend, with each of its tensors reported to vramtrace.
//!
//! Import the backend and its device from here, and change nothing else:
//!
//! ```no_run
//! use vramtrace_burn::{Cuda, CudaDevice}; // in place of burn::backend::{Cuda, cuda::CudaDevice}
//!
//! let ones = burn::Tensor::<Cuda, 2>::ones([1024, 1024], &CudaDevice::default());
//! ```
//!
//! Then run the program under `vramtrace record`, or call `vramtrace::start` before it first uses burn.
//! Otherwise this crate only passes calls on to cubecl's own CUDA runtime.
//!
//! # How it works
//!
//! With fusion, a tensor involves three threads. The program's thread queues an operation, and its stack
//! is taken there. burn's fusion thread later runs the operation, where its stack is matched with the
//! blocks that it asked for. cubecl's device thread then gives each block its address.

#![warn(missing_docs)]

mod block;
mod journal;
mod origins;
mod runtime;
mod server;
mod upkeep;

pub use runtime::{CudaDevice, CudaRuntime};

/// The same as `burn::backend::Cuda` with its default features, which include fusion.
pub type Cuda<F = f32, I = i32> = burn_fusion::Fusion<burn_cubecl::CubeBackend<CudaRuntime, F, I, u8>>;
