//! Keeps the recorder from recording itself.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::os;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Outside,
    InHook,
    /// The thread has made a further call from there, which went unrecorded.
    InHookWithInnerCall,
    /// One of the recorder's own threads.
    InsideForGood,
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Outside) };
}

/// The latest thread to be `InHookWithInnerCall`, or zero. It is kept here too because an exiting thread
/// cannot use a thread-local.
static THREAD_WITH_INNER_CALL: AtomicUsize = AtomicUsize::new(0);

/// Marks the calling thread as running the recorder's code. False if it was marked already.
#[inline]
pub fn enter() -> bool {
    let is_outside = STATE.get() == State::Outside;
    if is_outside {
        STATE.set(State::InHook);
    } else {
        note_inner_call();
    }
    is_outside
}

pub fn enter_for_good() {
    STATE.set(State::InsideForGood);
}

#[inline]
pub fn leave() {
    if STATE.replace(State::Outside) == State::InHookWithInnerCall {
        forget_inner_call();
    }
}

/// For the exiting thread: whether it left a hook without returning from it, as by a signal handler, and
/// has called CUDA since.
pub fn has_missed_calls() -> bool {
    THREAD_WITH_INNER_CALL.load(Ordering::Relaxed) == os::thread_handle()
}

#[cold]
fn note_inner_call() {
    if STATE.get() != State::InsideForGood {
        STATE.set(State::InHookWithInnerCall);
        THREAD_WITH_INNER_CALL.store(os::thread_handle(), Ordering::Relaxed);
    }
}

#[cold]
fn forget_inner_call() {
    let _ =
        THREAD_WITH_INNER_CALL.compare_exchange(os::thread_handle(), 0, Ordering::Relaxed, Ordering::Relaxed);
}
