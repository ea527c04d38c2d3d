//! The out-of-memory report: the state of the card at a failure, and its likely cause.

mod burst;
mod cause;
mod choose;
mod report;
mod scene;
mod suspects;

pub use cause::{Cause, Culprit, ObjectPile};
pub(crate) use choose::is_one_pass;
pub use report::{OutOfMemoryReport, reports};
