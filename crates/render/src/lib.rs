//! The answers of `vramtrace-analysis` as sentences, text, HTML, Markdown and JSON. This crate computes no figure.
//!
//! [`sentences`] and [`Label`] are shared by every front end. [`text`] lays them out for a terminal, and
//! [`json`] has the schema's own types, so that no change to the analysis can move a field.

mod answers;
pub mod document;
pub mod json;
mod labels;
mod page;
pub mod sentences;
pub mod text;

pub use answers::{Checked, CheckedFile, Diffed, EstimatedAgainst, Planned, Reported, Shared};
pub use labels::{Label, capitalised};
pub use page::Page;
