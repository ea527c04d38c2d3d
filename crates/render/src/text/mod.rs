//! Each command's answer, laid out for a terminal.

mod accounts;
mod annotations;
mod chart;
mod check;
mod diff;
mod dry_run;
mod estimate;
mod job;
mod log;
mod options;
mod plan;
mod report;
mod savings;

pub use check::check;
pub use diff::diff;
pub use dry_run::{DryRunOf, dry_run};
pub use estimate::estimate;
pub use log::summary as log_summary;
pub use options::Options;
pub use plan::plan;
pub use report::report;
