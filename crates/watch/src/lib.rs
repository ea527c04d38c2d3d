//! A machine's GPUs from outside: who uses them, what is worth an alert, and what is wrong. It
//! only reads, and never signals a process or changes a setting.

#![cfg(target_os = "linux")]

pub mod alerts;
pub mod doctor;
pub mod fields;
mod machine;
pub mod metrics;
pub mod pick;
pub mod procfs;

pub use machine::{Gpu, GpuProcess, Look, Machine, MachineError};
