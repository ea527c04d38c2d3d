//! Waiting that takes no lock, allocates nothing and is no cancellation point, so that it works in a
//! signal handler.

use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

const POLL_PAUSE: Duration = Duration::from_micros(250);

/// False if `is_done` is still false after `limit`.
pub fn poll_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let since = Instant::now();
    while !is_done() {
        if since.elapsed() >= limit {
            return false;
        }
        pause(POLL_PAUSE);
    }
    true
}

pub(super) fn pause(time: Duration) {
    sleep_while(&AtomicU32::new(0), 0, time);
}

/// Sleeps if `word` holds `value`, until [`wake`] or `limit`. It may return early.
pub fn sleep_while(word: &AtomicU32, value: u32, limit: Duration) {
    let limit = libc::timespec {
        tv_sec: limit.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: limit.subsec_nanos().into(),
    };
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: The kernel only reads the word and the limit.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, &raw const limit) };
}

pub fn wake(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: The kernel only uses the address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, i32::MAX) };
}
