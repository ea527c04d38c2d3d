//! The guard for the recorder's slow paths on the program's threads.

use super::fork::ForkBlocker;
use super::memory;
use super::signal::HeldSignals;
use super::thread::{NoCancel, SavedErrno};

/// While it lives, the thread can take locks and allocate without being left in the middle: a fork waits,
/// and so do a cancellation and a signal, whose handler might call `exit`. It costs four system calls, and
/// must not be held over a long wait.
// The fields are dropped in this order, so a signal's handler finds the thread as the program left it.
pub struct Undisturbed {
    _no_fork: ForkBlocker,
    _no_cancel: NoCancel,
    _errno: SavedErrno,
    _signals: HeldSignals,
}

impl Undisturbed {
    pub fn new() -> Self {
        let guard = Self {
            _signals: HeldSignals::all_but_faults(),
            _errno: SavedErrno::new(),
            _no_cancel: NoCancel::new(),
            _no_fork: ForkBlocker::new(),
        };
        // If it does not, recording stops. A slow path that cannot turn back then has the reserve.
        memory::memory_suffices();
        guard
    }
}
