//! Holds signals back from a thread, and listens for one that the program has no use for.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);

/// Signals that arrive for this thread are delivered when it is dropped.
pub struct HeldSignals(libc::sigset_t);

impl HeldSignals {
    pub(super) fn all() -> Self {
        Self::all_but(&[])
    }

    /// A fault that is held back ends the process, where the program might have handled it.
    pub fn all_but_faults() -> Self {
        Self::all_but(&[libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS])
    }

    fn all_but(exempt: &[c_int]) -> Self {
        // SAFETY: All zeros are a valid set, and the calls only read and write these two.
        unsafe {
            let (mut held, mut previous) = std::mem::zeroed();
            libc::sigfillset(&mut held);
            exempt.iter().for_each(|signal| _ = libc::sigdelset(&mut held, *signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut previous);
            Self(previous)
        }
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        // SAFETY: Reads one set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// False if the program has a handler of its own, which then stays.
pub fn listen_for(signal: c_int) -> bool {
    extern "C" fn handle(_: c_int) {
        WAS_SIGNALLED.store(true, Ordering::Release);
    }
    let handler = handle as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: All zeros are a valid action. The handler only sets an atomic, and its module is
    // never unloaded.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        let is_free = [libc::SIG_DFL, libc::SIG_IGN, handler].contains(&action.sa_sigaction);
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART | libc::SA_ONSTACK);
        is_free && libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    }
}

/// Whether a signal has arrived since the last call.
pub fn take_signal() -> bool {
    WAS_SIGNALLED.swap(false, Ordering::AcqRel)
}
