//! One recording of one process.
//!
//! ```text
//! capture, sampler thread ─▶ ring ─▶ collector thread ─▶ queue ─▶ disk thread ─▶ file ◀─ naming thread
//! ```
//!
//! The collector never waits long for the disk, so the tally stays exact through a stall.
//!
//! | Module | Job |
//! |---|---|
//! | `running` | The `Session`, which owns the parts below, and starts and ends their threads |
//! | `catch_up`, `empty` | What the end needs besides: an adapter's last reports, and a file for no calls at all |
//! | `snapshots` | Copies of the recording so far, on demand and at a trigger |
//! | `naming` | Stores function names and lines in the file |
//! | `sampling` | Reads NVML, the pools and host memory |
//! | `pipeline` | Takes entries through the tally to the disk |
//! | `interpret` | Works out which blocks each call made or ended |
//! | `intake` | Takes entries from any thread, in one order |
//!
//! Each imports only from the rows below its own, and from `plan`, `threads`, `alarm`, `own_blocks` and `address_filter`.

mod address_filter;
mod alarm;
mod catch_up;
mod empty;
mod intake;
mod interpret;
#[cfg(feature = "symbols")]
mod naming;
mod own_blocks;
mod pipeline;
mod plan;
mod running;
mod sampling;
mod snapshots;
mod threads;

pub use address_filter::AddressFilter;
pub use catch_up::CatchUp;
pub use empty::EmptyRecording;
pub use intake::{Queue, RawCall, RawUse, Touch, WorkKind};
pub use plan::{Origin, Plan, Start};
pub use running::{Session, SessionId};
pub use sampling::{Pool, Watch, WatchedDevice};
pub use snapshots::listen_for_signals;
