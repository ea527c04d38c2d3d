//! The system calls that `record` needs and std does not offer.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{SIGCHLD, SIGPIPE, sigset_t};

/// Faults of this process's own, and the signals that stop it for touching the terminal.
const NOT_HELD: [c_int; 8] = [
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

/// Rust's runtime overwrites this before `main`, and resets it in every child. systemd starts
/// services with it ignored, and they rely on that.
static ON_BROKEN_PIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_ON_BROKEN_PIPE: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: Rust's runtime is about to make the same change.
        ON_BROKEN_PIPE.store(unsafe { libc::signal(SIGPIPE, libc::SIG_IGN) }, Ordering::Relaxed);
    }
    remember
};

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
        let held = set_of(
            (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).filter(|signal| !NOT_HELD.contains(signal)),
        );
        let mut previous = set_of([]);
        // SAFETY: Both sets are initialised. The closure makes only async-signal-safe calls.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut previous);
            // If this one is ignored, a child's status cannot be had.
            let on_child_exit = libc::signal(SIGCHLD, libc::SIG_DFL);
            program.pre_exec(move || {
                libc::signal(SIGCHLD, on_child_exit);
                libc::signal(SIGPIPE, ON_BROKEN_PIPE.load(Ordering::Relaxed));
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
            (number > 0 && number != SIGCHLD && sender != Some(std::process::id()))
                .then_some(Signal { number, sender })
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

pub fn signal_own_group(signal: c_int) {
    send(0, signal);
}

/// Makes this process the parent of the program's orphans, so that it can tell if any live on.
pub fn adopt_orphans() {
    // SAFETY: Takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

/// Reaps the children that have ended, apart from `spared`. False if there is no child at all.
pub fn reap_orphans(spared: Option<u32>) -> bool {
    // SAFETY: `info` is plain data, and has a process ID, or zero, after a success.
    unsafe {
        loop {
            let mut info: libc::siginfo_t = zeroed();
            if libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) != 0 {
                return false;
            }
            if info.si_pid() == 0 || spared == Some(info.si_pid() as u32) {
                return true;
            }
            libc::waitpid(info.si_pid(), null_mut(), 0);
        }
    }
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
