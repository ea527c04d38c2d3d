//! The one way to read a file: a snapshot, a PyTorch snapshot or a log, gzipped or not.
//!
//! An [`Input`] is read from its start to its end. A [`Follower`] goes on where it stopped, for a file
//! that is still being written.

mod contents;
mod detect;
mod error;
mod follower;
mod gzip;
mod input;
mod stretches;
mod watched;

pub use detect::{Items, holds_snapshot, items, snapshot_version};
pub use error::ReadError;
pub use follower::{Follower, Start, Update};
pub use input::Input;
pub use vramtrace_interop::{Column, LogOptions, utc_offset_minutes};
pub use watched::Progress;
