//! The JSON schema's own types. No field or code here may go or change, and `docs/` lists them all.
//!
//! A value that is not known is `null`. So is every time and rate of a recording that has no times.

mod check;
mod codes;
mod common;
mod diff;
mod estimate;
mod heap;
mod leak;
mod log;
mod plan;
mod report;
mod savings;

pub use check::check;
pub use codes::Code;
pub use common::{Flaw, Site, Tag, pretty};
pub use diff::diff;
pub use estimate::estimate;
pub use plan::plan;
pub use report::report;
