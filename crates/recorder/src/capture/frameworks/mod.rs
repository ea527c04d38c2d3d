//! Hooks in the libraries above the driver: the frameworks that hand out tensors, and Python.
//!
//! `discovery` looks for them at `cuInit` and whenever new code calls the driver, which is the same under
//! `record` and `start`. Each hook passes its tensors to `tensors`, and checks them against the framework's
//! own totals as it goes.

#![allow(unsafe_code)]

pub mod adapter;
#[cfg(target_arch = "x86_64")]
mod autograd;
mod discovery;
#[cfg(target_arch = "x86_64")]
mod entry_probe;
mod ggml;
mod onnxruntime;
mod patch;
mod python;
mod tensors;
#[cfg(target_arch = "x86_64")]
mod torch;

pub(crate) use discovery::{Discovery, discover, join, leave};
