//! Readings of the GPUs and of host memory, taken beside the program's calls.

mod changes;
mod device;
mod host;
mod kernels;
mod listing;
mod sampler;
mod watch;

pub use changes::Changing;
#[cfg(feature = "symbols")]
pub use host::OwnMemory;
pub use sampler::Sampler;
pub use watch::{Pool, Watch, WatchedDevice};
