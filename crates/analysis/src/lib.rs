//! A recording in, plain data out. Every figure that a front end shows is computed here or in
//! `vramtrace-tally`. This crate opens no file and draws nothing.

mod catalog;
mod cuda_error;
mod diff;
mod findings;
mod flaw;
mod function_name;
mod leaks;
mod ledger;
mod ownership;
mod replay;
mod report;
mod shortage;
mod site;
mod site_index;
mod timeline;
mod trend;
pub mod words;

pub use catalog::Catalog;
pub use cuda_error::CudaError;
pub use diff::{Comparison, Side, SiteChange};
pub use findings::{Finding, FindingKind};
pub use flaw::Flaw;
pub use leaks::{Ages, Confirmation, Doubt, FreeSite, Leak, Settled, Verdict, Verdicts};
pub use ledger::{Basis, Entry, Ledger, LedgerLine};
pub use ownership::OwnershipRules;
pub use replay::{Recording, Replay};
pub use report::{Creator, FailedCalls, Held, HostReport, MemoryReport, MomentReport, ObjectReport, Report};
pub use shortage::{Cause, OutOfMemoryReport};
pub use site::{Site, StackLine};
pub use site_index::{SiteShare, Via};
pub use timeline::Timeline;
