//! The figures of the running program.

mod read;
mod table;
mod types;

pub use read::{reset_peak, stats};
pub use types::{DeviceStats, Stats, SubAllocatorStats, TagStats};
