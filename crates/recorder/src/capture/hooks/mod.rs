//! The hooks on the CUDA driver's entry points.
//!
//! `install` puts them in place before CUDA is used and `dispatch` after, `table` lists them, and `intercept` turns each call into an entry.

#![allow(unsafe_code)]

mod declare;
pub mod dispatch;
mod install;
mod intercept;
#[cfg(test)]
mod signatures;
mod table;

pub use install::{ForeignHooks, InstallError, RecorderCopy, install_in_running_process, is_driver_name};
