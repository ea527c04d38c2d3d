//! Reads other tools' files. Whatever is read comes as the items of a snapshot, so there is one
//! analysis for all.

mod error;
mod log;
mod pickle;
mod pytorch;

pub use error::ImportError;
pub use log::{Column, LogError, LogOptions, read as read_log, utc_offset_minutes};
pub use pickle::{Batches, PickleError, Pickler, Slot, is_pickle};
pub use pytorch::{EXPORT_KEY, SIMULATED_FRAME, read as read_pytorch};
