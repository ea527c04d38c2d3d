//! Snapshots: finished copies of the recording so far.

mod contents;
mod triggers;

pub use contents::{state, take_snapshot};
pub use triggers::{Triggers, listen_for_signals};
