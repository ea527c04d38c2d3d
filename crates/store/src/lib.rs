//! Recordings on disk. This crate does not know what a figure means.

mod outline;
pub mod write;

pub use outline::Outline;
