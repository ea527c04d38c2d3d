//! Remembers the words that were overwritten in loaded objects, so that they can be put back.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::panic::lock;

pub struct Patch {
    pub slot: usize,
    pub old: usize,
    pub new: usize,
}

static IS_KEPT: AtomicBool = AtomicBool::new(false);
static PATCHES: Mutex<Vec<Patch>> = Mutex::new(Vec::new());

pub fn remember_patches() {
    IS_KEPT.store(true, Ordering::Release);
}

pub(super) fn note(patch: Patch) {
    if IS_KEPT.load(Ordering::Acquire) && patch.old != patch.new {
        lock(&PATCHES).push(patch);
    }
}

/// The oldest first. No more are remembered.
pub(super) fn take() -> Vec<Patch> {
    IS_KEPT.store(false, Ordering::Release);
    std::mem::take(&mut lock(&PATCHES))
}
