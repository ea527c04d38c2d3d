//! Recordings on disk. This crate does not know what a figure means.

mod outline;
#[cfg(feature = "read")]
pub mod read;
pub mod write;

pub use outline::Outline;
