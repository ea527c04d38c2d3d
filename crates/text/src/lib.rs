//! Sizes, counts and times as people read and type them, and Prometheus's text format.
//!
//! The linked library needs these too, so they stand apart from the sentences of a report.

mod clock;
pub mod columns;
pub mod csv;
#[cfg(feature = "decoding")]
pub mod decoding;
pub mod exposition;
pub mod words;

pub use clock::ClockWords;
