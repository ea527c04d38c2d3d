//! The `fcntl` calls that std does not offer.
//!
//! A process marks the file that it records to with a lock on one byte far beyond the end. The kernel
//! lifts the lock when the process dies, which tells a running recording from an abandoned one.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// On a file system without locks, no file appears to be in use.
pub fn mark_in_use(file: &File) {
    lock_request(file, libc::F_OFD_SETLK);
}

pub fn is_marked_in_use(file: &File) -> bool {
    lock_request(file, libc::F_OFD_GETLK).is_some_and(|lock| c_int::from(lock.l_type) != libc::F_UNLCK)
}

/// Makes writes block, and go to the end of the file or else to their own offset.
pub fn set_appending(file: &File, appends: bool) -> io::Result<()> {
    // SAFETY: Changes only the status flags of a descriptor that `file` owns.
    let outcome =
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, if appends { libc::O_APPEND } else { 0 }) };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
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
