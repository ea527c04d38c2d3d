//! Listens for a signal that the program has no use for.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);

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
