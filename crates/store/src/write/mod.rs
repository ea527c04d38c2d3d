//! Writing recordings: which file a process gets, appending to it, and keeping a recording, its
//! earlier runs and its snapshots within one cap on disk use.
//!
//! Only Linux can record, so other systems have just [`append`].

mod append;
#[cfg(target_os = "linux")]
mod cap;
#[cfg(target_os = "linux")]
mod descriptor;
#[cfg(target_os = "linux")]
mod earlier;
#[cfg(target_os = "linux")]
mod family;
#[cfg(target_os = "linux")]
mod obstacle;
#[cfg(target_os = "linux")]
mod output;
#[cfg(target_os = "linux")]
mod revive;
#[cfg(target_os = "linux")]
mod rewrite;
#[cfg(target_os = "linux")]
mod roller;
#[cfg(target_os = "linux")]
mod run_files;
#[cfg(target_os = "linux")]
mod snapshot;

pub use append::{append, append_definitions};
#[cfg(target_os = "linux")]
pub use {
    cap::Cap,
    family::{SnapshotReason, is_in_use, set_aside},
    obstacle::Obstacle,
    output::{Output, follow_links},
    revive::revive,
    roller::Roller,
    run_files::{EarlierFile, RunFiles},
    snapshot::{SnapshotContents, write_automatic_snapshot, write_requested_snapshot},
};
