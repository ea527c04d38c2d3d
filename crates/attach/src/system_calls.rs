//! What a stop does to a thread in each system call, and which locks the thread can hold there.

use std::ffi::c_long;

/// Waits for the world outside. No allocator makes one.
#[rustfmt::skip]
pub const LONG_WAITS: [c_long; 9] = [
    libc::SYS_poll, libc::SYS_ppoll, libc::SYS_select, libc::SYS_pselect6, libc::SYS_wait4, libc::SYS_waitid,
    libc::SYS_pause, libc::SYS_rt_sigsuspend, libc::SYS_flock,
];
/// The same, but if `attach` is killed just as it stops the thread, they may fail with `EINTR`.
#[rustfmt::skip]
pub const FRAGILE_WAITS: [c_long; 9] = [
    libc::SYS_epoll_wait, libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2, libc::SYS_rt_sigtimedwait, libc::SYS_read,
    libc::SYS_accept, libc::SYS_accept4, libc::SYS_recvfrom, libc::SYS_recvmsg,
];
/// Other allocators than libc's may make these with a lock held.
pub const SHORT_WAITS: [c_long; 4] =
    [libc::SYS_futex, libc::SYS_nanosleep, libc::SYS_clock_nanosleep, libc::SYS_restart_syscall];

/// A function of libc's that makes one of these itself, and was called from outside libc, holds no lock.
pub const PLAIN_CALLS: [c_long; 5] =
    [libc::SYS_ioctl, libc::SYS_flock, libc::SYS_pread64, libc::SYS_pwrite64, libc::SYS_sched_yield];

/// These fail with `EINTR` when their thread is stopped, though they have done nothing and no handler ran.
#[rustfmt::skip]
pub const FAIL_WHEN_STOPPED: [c_long; 21] = [
    libc::SYS_epoll_wait, libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2, libc::SYS_rt_sigtimedwait, libc::SYS_semop,
    libc::SYS_semtimedop, libc::SYS_io_getevents, libc::SYS_read, libc::SYS_readv, libc::SYS_write, libc::SYS_writev,
    libc::SYS_accept, libc::SYS_accept4, libc::SYS_recvfrom, libc::SYS_recvmsg, libc::SYS_sendto, libc::SYS_sendmsg,
    libc::SYS_connect, libc::SYS_recvmmsg, libc::SYS_sendmmsg, libc::SYS_io_uring_enter,
];
/// These return what they have moved so far.
#[rustfmt::skip]
pub const TRANSFERS: [c_long; 11] = [
    libc::SYS_read, libc::SYS_readv, libc::SYS_write, libc::SYS_writev, libc::SYS_recvfrom, libc::SYS_recvmsg,
    libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendfile, libc::SYS_splice, libc::SYS_getrandom,
];
