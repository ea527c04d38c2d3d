//! Tells the failures that a program got past from the one that it did not.

use vramtrace_format::{Bytes, Call, OutOfMemory, Shortage};

/// A program has recovered once it gets this share of what it was last refused…
const RETRY_DIVISOR: u64 = 4;
/// …or has made this many allocations without another failure.
const SUCCESSES_TO_RECOVER: u64 = 16;

pub fn refuse(state: &mut OutOfMemory, call: &Call, describe: impl FnOnce() -> Shortage) {
    (state.latest_refusal, state.successes_since) = (call.size, 0);
    match &mut state.unrecovered {
        Some(shortage) => shortage.fallout = shortage.fallout.saturating_add(1),
        none => *none = Some(describe()),
    }
    if state.recoveries == 0 {
        state.first.clone_from(&state.unrecovered);
    }
}

#[inline(always)]
pub fn grant(state: &mut OutOfMemory, size: Bytes) {
    if state.unrecovered.is_some() {
        state.successes_since = state.successes_since.saturating_add(1);
        if size.0 >= state.latest_refusal.0 / RETRY_DIVISOR || state.successes_since >= SUCCESSES_TO_RECOVER {
            state.unrecovered = None;
            state.recoveries = state.recoveries.saturating_add(1);
        }
    }
}
