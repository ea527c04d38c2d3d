//! Questions about a recording in, typed answers out. Every figure that a front end shows is computed
//! here or in `vramtrace-tally`.
//!
//! This crate opens no file and words no sentence. It asks a recording's [`Heap`]s and its coverage,
//! and never which tool wrote it.

pub mod against;
pub mod check;
mod contexts;
mod cuda_error;
mod diagnose;
pub mod diff;
mod dry_run;
mod earlier;
pub mod explore;
mod failures;
pub mod finding;
mod imports;
pub mod job;
mod lack;
mod leaks;
mod ledger;
pub mod live;
pub mod log;
mod managed;
pub mod plan;
mod pools;
pub mod profile;
mod replay;
mod report;
mod savings;
mod shortage;
mod site_index;
mod slabs;
mod steps;
mod summarise;
mod tags;
mod timeline;
mod trend;

pub use contexts::ContextPile;
pub use cuda_error::CudaError;
pub use dry_run::DryRun;
pub use earlier::SinceJoining;
pub use failures::FailedCalls;
pub use finding::{Finding, FindingKind};
pub use lack::{Failure, Lack};
pub use leaks::{
    Ages, Confirmation, Doubt, FreeSite, Leak, PerStep, Repetition, Reread, Settled, Verdict, Verdicts,
};
pub use ledger::{Basis, Entry, Ledger, LedgerLine, ProcessFigure};
pub use managed::ManagedReport;
pub use pools::{OtherStream, Pinner};
pub use replay::{
    Flaw, Heap, HeapLog, HeapName, MissingMoment, Moment, NothingIntact, Occurrence, Owner, Recording,
    Replay, Unlogged, Unseen, UseLog, Used, When, WhyMissing, walk,
};
pub use report::{
    Creator, HeapReport, Held, HostReport, LogReport, MomentReport, ObjectReport, OpenSlabs, Report,
    UnknownSizes,
};
pub use savings::{Saving, SavingKind, Savings, WhyWithheld, Withheld};
pub use shortage::{Cause, Culprit, ObjectPile, OutOfMemoryReport};
pub use site_index::{SiteShare, Via};
pub use steps::{OutlivedSite, StepReport};
pub use tags::{TagReport, TagShare};
pub use timeline::Timeline;
pub use vramtrace_sites::{
    Attribution, CachingAllocator, Catalog, OwnershipRules, Site, SiteKey, StackLine, file_name,
};
