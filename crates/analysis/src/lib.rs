//! A recording in, plain data out. Every figure that a front end shows is computed here or in
//! `vramtrace-tally`. This crate opens no file and draws nothing.

mod catalog;
mod cuda_error;
mod flaw;
mod function_name;
mod ownership;
mod replay;
mod report;
mod site;
mod timeline;

pub use catalog::Catalog;
pub use cuda_error::CudaError;
pub use flaw::Flaw;
pub use ownership::OwnershipRules;
pub use replay::{Recording, Replay};
pub use report::{FailedCalls, Held, MemoryReport, Report, SiteShare, Via};
pub use site::{Site, StackLine};
pub use timeline::Timeline;
