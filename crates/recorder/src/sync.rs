//! What the lock-free parts are built from. `tests/models` compiles those parts with loom's types instead.

pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
pub use std::thread::{sleep, yield_now};

/// 4.5 MiB. The models go round a smaller ring.
pub const RING_SLOTS: u64 = 1 << 16;
