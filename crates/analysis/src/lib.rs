//! A recording in, plain data out. Every figure that a front end shows is computed here or in
//! `vramtrace-tally`. This crate opens no file and draws nothing.

pub mod against;
pub mod caveats;
pub mod check;
mod cuda_error;
mod diff;
pub mod explore;
mod findings;
mod flaw;
pub mod job;
mod leaks;
mod ledger;
pub mod log;
mod moments;
pub mod profile;
mod replay;
mod report;
mod shortage;
mod site_index;
mod steps;
mod tags;
mod timeline;
mod trend;
pub mod walk;

pub use cuda_error::CudaError;
pub use diff::{Comparison, Side, SiteChange, TagChange};
pub use findings::{Finding, FindingKind};
pub use flaw::Flaw;
pub use leaks::{Ages, Confirmation, Doubt, FreeSite, Leak, PerStep, Settled, Verdict, Verdicts};
pub use ledger::{Basis, Entry, Ledger, LedgerLine};
pub use moments::{Occurrence, When};
pub use replay::{NothingIntact, Recording, Replay};
pub use report::{
    Creator, FailedCalls, Held, HostReport, LogReport, MarkReport, MemoryReport, MomentReport, ObjectReport,
    Report,
};
pub use shortage::{Cause, OutOfMemoryReport};
pub use site_index::{SiteShare, Via};
pub use steps::{OutlivedSite, StepReport};
pub use tags::{TagReport, TagShare};
pub use timeline::Timeline;
pub use vramtrace_sites::{Attribution, Catalog, OwnershipRules, Site, StackLine, file_name};
