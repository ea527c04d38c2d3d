//! Starts the session's own threads.

use std::ffi::CStr;

use super::intake::Intake;
use crate::{os, reentry};

/// Runs `work` on a thread of the recorder's own. `afterwards` runs even if `work` panics or the thread
/// cannot be started. False in that last case.
pub fn spawn(
    intake: &'static Intake,
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
    afterwards: impl Fn() + Copy + Send + 'static,
) -> bool {
    let spawned = os::spawn_without_signals(name, move || {
        // The thread never leaves, so its calls to the driver are not recorded.
        reentry::enter();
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
