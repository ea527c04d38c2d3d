//! Keeps the recorder from recording itself.

use std::cell::Cell;

thread_local! {
    static INSIDE_RECORDER: Cell<bool> = const { Cell::new(false) };
}

/// Marks the calling thread as running the recorder's code. False if it was marked already.
#[inline]
pub fn enter() -> bool {
    !INSIDE_RECORDER.replace(true)
}

#[inline]
pub fn leave() {
    INSIDE_RECORDER.set(false);
}
