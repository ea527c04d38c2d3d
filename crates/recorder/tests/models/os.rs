//! Stands in for `src/os`. No time passes, so a wake-up that is lost shows as a deadlock.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::sync::{Condvar, Mutex};
use vramtrace_format::Nanos;

use crate::sync::AtomicU32;

loom::lazy_static! {
    static ref FUTEX: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
}

pub fn sleep_while(word: &AtomicU32, value: u32, _: Duration) {
    let guard = FUTEX.0.lock().unwrap();
    if word.load(Relaxed) == value {
        drop(FUTEX.1.wait(guard));
    }
}

pub fn wake(_: &AtomicU32) {
    let _guard = FUTEX.0.lock().unwrap();
    FUTEX.1.notify_all();
}

pub fn since_boot() -> Nanos {
    Nanos(0)
}

/// loom's threads all run on one real thread, so a model in which two met at a lock would hang.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.try_lock().unwrap()
}

pub fn say(message: impl std::fmt::Display) {
    panic!("{message}");
}

pub fn prefetch<T>(_: &T) {}

pub fn prefetch_once<T>(_: &T) {}

pub struct NoCancel;

impl NoCancel {
    pub fn new() -> Self {
        Self
    }
}

pub struct HeldSignals;

impl HeldSignals {
    pub fn all_but_faults() -> Self {
        Self
    }
}
