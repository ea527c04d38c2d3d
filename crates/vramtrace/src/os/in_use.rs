//! Tells a file that a running process records to from one that a dead process left.
//!
//! The mark is a lock on one byte far beyond the end, which the kernel lifts when the process dies.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;

/// On a file system without locks, every file passes for a dead process's.
pub fn mark_in_use(file: &File) {
    lock_request(file, libc::F_OFD_SETLK);
}

pub fn is_marked_in_use(file: &File) -> bool {
    lock_request(file, libc::F_OFD_GETLK).is_some_and(|lock| c_int::from(lock.l_type) != libc::F_UNLCK)
}

fn lock_request(file: &File, command: c_int) -> Option<libc::flock> {
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: vramtrace_format::IN_USE_LOCK_OFFSET,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: Both commands take a `flock`, and neither waits.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock)
}
