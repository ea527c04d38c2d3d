//! Tells the sampler whether a call changed what the process has on a card while it looked.

use std::sync::atomic::Ordering::SeqCst;

use crate::sync::AtomicU64;

/// How many changes have begun in the upper half, and how many are under way in the lower.
#[derive(Default)]
pub struct Changes(AtomicU64);

/// Marks a change as under way until it is dropped.
pub struct Changing<'a>(&'a AtomicU64);

impl Changes {
    #[inline]
    pub fn begin(&self) -> Changing<'_> {
        self.0.fetch_add((1 << 32) + 1, SeqCst);
        Changing(&self.0)
    }

    /// If two calls return the same value, nothing changed between them. `None` during a change.
    pub fn quiet_mark(&self) -> Option<u64> {
        Some(self.0.load(SeqCst)).filter(|changes| *changes as u32 == 0)
    }
}

impl Drop for Changing<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
