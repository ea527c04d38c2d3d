//! A machine's GPUs from outside: who uses them, what is worth an alert, and what is wrong. This
//! crate only reads: it never signals a process or changes a GPU's setting.

#![cfg(target_os = "linux")]

pub mod alerts;
pub mod doctor;
pub mod fields;
pub mod growing;
pub mod listing;
mod machine;
pub mod metrics;
pub mod monitor;
pub mod pick;
pub mod procfs;
mod rows;

pub use machine::{Gpu, GpuProcess, Look, Machine, MachineError};
