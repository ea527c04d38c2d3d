//! Stands in for `src/sync.rs`.

use std::cell::OnceCell;
use std::ops::Deref;
use std::time::Duration;

use loom::sync::atomic;
pub use loom::sync::atomic::{AtomicBool, AtomicU64};
pub use loom::thread::yield_now;

pub const RING_SLOTS: u64 = 4;

pub fn sleep(_: Duration) {
    yield_now();
}

/// loom's own has no `const fn new`. This one is made at its first use, which must precede its sharing.
pub struct AtomicU32(u32, OnceCell<atomic::AtomicU32>);

impl AtomicU32 {
    pub const fn new(value: u32) -> Self {
        Self(value, OnceCell::new())
    }
}

impl Default for AtomicU32 {
    fn default() -> Self {
        Self(0, atomic::AtomicU32::new(0).into())
    }
}

impl Deref for AtomicU32 {
    type Target = atomic::AtomicU32;

    fn deref(&self) -> &Self::Target {
        self.1.get_or_init(|| self.0.into())
    }
}
