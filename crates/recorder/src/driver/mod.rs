//! The CUDA driver as something to call: its types, the questions that the recorder asks it, and what
//! is known about the copies that are loaded. The hooks on it are in `capture::hooks`.

#![allow(unsafe_code)]

pub mod abi;
pub mod arrays;
#[cfg(test)]
pub mod c_types;
pub mod coverage;
pub mod function_table;
mod handles;
mod image;
mod parameters;
mod query;
mod remembered;
mod stub;

pub use handles::HandleKind;
pub use image::Image;
pub use query::{Driver, Pools, Query};
pub use remembered::forget_handles;
pub use stub::Stub;
