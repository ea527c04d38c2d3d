//! Running code when the program exits.

use std::ffi::{c_int, c_void};

use super::leaked::LeakedSlot;
use super::panic::contain_panic;
use super::undisturbed::Undisturbed;

/// Runs `handler` at exit, before the handlers that an initialised driver has registered.
pub fn before_driver_exits(handler: extern "C" fn()) {
    // `exit` needs the lock that this takes.
    let _undisturbed = Undisturbed::new();
    // SAFETY: The handler's module is never unloaded.
    unsafe { libc::atexit(handler) };
}

static AT_EXIT: LeakedSlot<fn()> = LeakedSlot::empty();

/// Runs `last` when the process exits, after the destructors of the program and all its
/// libraries, which may still free memory.
pub fn on_exit(last: &'static fn()) {
    AT_EXIT.set(Some(last));
    std::hint::black_box(&FINALISER);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            module: *mut c_void,
        ) -> c_int;
    }
    extern "C" fn run(_: *mut c_void) {
        AT_EXIT.get().and_then(contain_panic);
    }
    // Libraries are finalised inside one exit handler. A handler registered from within it runs
    // when all of them are done, and takes a slot that has just become free, so libc allocates nothing.
    extern "C" fn finalise() {
        let null = std::ptr::null_mut();
        // SAFETY: `run` ignores its argument, and this module stays loaded once `AT_EXIT` is set.
        if AT_EXIT.get().is_some() && unsafe { __cxa_atexit(run, null, null) } != 0 {
            run(null);
        }
    }
    finalise
};
