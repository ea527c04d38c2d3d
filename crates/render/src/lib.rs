//! The answers of `vramtrace-analysis` as sentences, text and JSON. This crate computes no figure.

mod page;

pub use page::Page;
