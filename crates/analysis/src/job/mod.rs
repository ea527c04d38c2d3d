//! Several recordings as one job: on one clock, with each GPU's memory shared out among them.

mod clock;
mod lanes;
mod shared;

pub use clock::{Rank, offsets, ranks, require};
pub use lanes::{Lane, duration, lanes};
pub use shared::{SharedGpu, SharedLedger, Tenant, shared_gpus};

pub use crate::replay::Extent;
