//! The system calls that `record` needs and std does not offer.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;

use libc::{
    SIGABRT, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, sigset_t,
};

/// Those for job control are left to stop and continue this process along with its group.
const FORWARDED: [c_int; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGWINCH];

pub struct Signal {
    pub number: c_int,
    /// `None` if it came from the kernel, as a terminal's signals do.
    pub sender: Option<u32>,
}

/// Blocks the forwarded signals, to be taken one by one. No handler is installed, so a signal that
/// was ignored, as under `nohup`, is still ignored in the program.
pub struct Signals {
    held: sigset_t,
    previous: sigset_t,
}

impl Signals {
    /// Call before any thread starts. `program` gets the mask and dispositions as they were.
    pub fn hold(program: &mut Command) -> Self {
        // SIGXFSZ is held only so that storing names fails with an error.
        let held = set_of(
            FORWARDED.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).chain([SIGCHLD, libc::SIGXFSZ]),
        );
        let mut previous = set_of([]);
        // SAFETY: Both sets are initialised. The closure makes only async-signal-safe calls.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut previous);
            // If this one is ignored, a child's status cannot be had.
            let on_child_exit = libc::signal(SIGCHLD, libc::SIG_DFL);
            program.pre_exec(move || {
                libc::signal(SIGCHLD, on_child_exit);
                libc::pthread_sigmask(libc::SIG_SETMASK, &previous, null_mut());
                Ok(())
            });
        }
        Self { held, previous }
    }

    pub fn keep_held_in(&self, command: &mut Command) {
        let held = self.held;
        // SAFETY: The closure makes one async-signal-safe call.
        unsafe {
            command.pre_exec(move || Ok(_ = libc::pthread_sigmask(libc::SIG_BLOCK, &held, null_mut())))
        };
    }

    /// Waits for a signal. `None` if it is not one to forward, as when a child has ended.
    pub fn next(&self) -> Option<Signal> {
        // SAFETY: `info` is plain data, and has a sender when a process sent the signal.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            let number = libc::sigwaitinfo(&self.held, &mut info);
            let sender = (info.si_code <= 0).then(|| info.si_pid() as u32);
            (number > 0 && number != SIGCHLD && number != libc::SIGXFSZ).then_some(Signal { number, sender })
        }
    }

    pub fn discard_pending(&self, number: c_int) {
        // SAFETY: The set is initialised, and a zero timeout does not wait.
        unsafe { libc::sigtimedwait(&set_of([number]), null_mut(), &zeroed()) };
    }
}

impl Drop for Signals {
    /// Lets signals end this process again, once those that were meant for the program are gone.
    fn drop(&mut self) {
        // SAFETY: As in `discard_pending`. `previous` came from `pthread_sigmask`.
        unsafe {
            while libc::sigtimedwait(&self.held, null_mut(), &zeroed()) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous, null_mut());
        }
    }
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// `child` must not have been waited for, so that its ID is still its own.
pub fn send(child: u32, signal: c_int) {
    // SAFETY: Takes no pointer.
    unsafe { libc::kill(child as libc::pid_t, signal) };
}

pub fn is_in_own_group(child: u32) -> bool {
    // SAFETY: Takes no pointer.
    unsafe { libc::getpgid(child as libc::pid_t) == libc::getpgrp() }
}

/// Leaves no core dump, which could overwrite the program's. Returns only in process 1.
pub fn die_by(signal: c_int) {
    // SAFETY: The set is initialised, and the other calls take no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
    }
}

pub fn user_id() -> u32 {
    // SAFETY: Takes no argument and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn is_mounted_noexec(path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: `path` is a valid string, and `info` is plain data.
    unsafe {
        let mut info: libc::statvfs = zeroed();
        libc::statvfs(path.as_ptr(), &mut info) == 0 && info.f_flag & libc::ST_NOEXEC != 0
    }
}
