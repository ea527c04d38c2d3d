//! Readings of the GPUs and of host memory, taken beside the program's calls.

mod device;
mod host;
mod kernels;
mod listing;
mod sampler;
mod watch;

#[cfg(feature = "symbols")]
pub use host::OwnMemory;
pub use sampler::Sampler;
pub use watch::{Changing, Pool, Watch, WatchedDevice};
