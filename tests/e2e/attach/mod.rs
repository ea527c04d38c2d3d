//! `vramtrace attach`, on programs that were started without vramtrace.

#![cfg(target_arch = "x86_64")]

mod figures;
pub mod harmless;
mod refusals;
pub mod support;
