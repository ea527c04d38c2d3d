//! Everything that runs on the program's own threads and feeds the session.
//!
//! Each source of events is a module: `hooks` for the driver, `frameworks` for tensors, `scope` for tags and steps, and `reports`
//! for what the program says itself. A source gets the session from `entered`, and has `caller` add the
//! stack and labels to each call.
//!
//! No function here may be on the stack when the program's code runs, or its frame would be recorded.
//! So there are guards in place of functions that take a closure.

#[cfg(can_record)]
mod caller;
#[cfg(can_record)]
mod entered;
#[cfg(can_record)]
pub mod frameworks;
#[cfg(can_record)]
pub(crate) mod hooks;
#[cfg_attr(not(can_record), path = "../unsupported/reports.rs")]
pub mod reports;
pub mod scope;
#[cfg(can_record)]
mod uses;
