//! Starts the session's own threads.

use std::ffi::CStr;

use super::intake::Intake;
use crate::os::{self, Worker};
use crate::reentry;

/// Runs `work` on `worker`. `afterwards` runs even if `work` panics or the thread cannot be started. False
/// in that last case.
pub fn spawn(
    worker: &'static Worker,
    intake: &'static Intake,
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
    afterwards: impl Fn() + Copy + Send + 'static,
) -> bool {
    let spawned = worker.spawn(name, move || {
        // The thread's calls to the driver are not to be recorded.
        reentry::enter_for_good();
        // A new thread has no heap yet. If memory has run out meanwhile, this gives it the reserve.
        os::memory_suffices();
        if os::contain_panic(work).is_none() {
            intake.abandon("an internal error");
        }
        afterwards();
    });
    let give_up = |error| {
        intake.abandon(format_args!("cannot start a thread: {error}"));
        afterwards();
    };
    spawned.map_err(give_up).is_ok()
}
