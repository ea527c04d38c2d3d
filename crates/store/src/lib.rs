//! Recordings on disk. This crate does not know what a figure means.

mod append;

pub use append::append;
