//! What `vramtrace record` and its preload library share. Not for programs: it may change in any
//! release.
//!
//! The preload library is loaded twice. As an `LD_AUDIT` module it lives in a namespace of its
//! own, hears of each library as it is mapped, and points the driver's symbols at the hooks of
//! its twin. The twin, loaded by `LD_PRELOAD`, lives among the program's libraries and records.

#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use crate::driver::{self, Recorder};
use crate::os::{self, LoadedObject};

pub use crate::os::LinkMap;
pub use crate::session::output::{follow_links, is_sibling, set_aside};

/// Holds the absolute path of the snapshot.
pub const OUTPUT_VARIABLE: &str = "VRAMTRACE_RECORD_OUTPUT";

/// The output path, zero-terminated, as the auditing copy leaves it for its twin. The program
/// may clear its environment before it first uses CUDA.
static OUTPUT: [AtomicU8; libc::PATH_MAX as usize] = [const { AtomicU8::new(0) }; _];

static TWIN: OnceLock<Recorder> = OnceLock::new();
/// The libraries that the program starts with are all mapped, and its code may have run.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static MISSED_A_DRIVER: AtomicBool = AtomicBool::new(false);

/// In the twin: where to record, if this process runs under `vramtrace record`.
pub(crate) fn output() -> Option<PathBuf> {
    let bytes = OUTPUT.iter().map(|byte| byte.load(Ordering::Relaxed)).take_while(|byte| *byte != 0);
    let path = OsString::from_vec(bytes.collect());
    (!path.is_empty()).then(|| path.into())
}

/// To be called from `la_objopen`.
///
/// # Safety
///
/// `map` must describe an object that the dynamic loader has just mapped.
pub unsafe fn object_opened(map: &LinkMap) {
    os::contain_panic(|| {
        // SAFETY: Passed on from the caller.
        let (name, soname, static_tls) = unsafe { (map.name(), map.soname(), map.static_tls_bytes()) };
        if let Some(bytes) = static_tls.filter(|_| !HAS_STARTED.load(Ordering::Relaxed)) {
            os::require_static_tls(bytes);
        }
        if os::own_module().is_some_and(|(own_name, _)| own_name == name) {
            // SAFETY: The same path was loaded a moment ago, so this is the same library.
            unsafe { adopt_twin(map) };
        } else if driver::is_driver_name(name, soname) {
            let Some(twin) = TWIN.get() else { return MISSED_A_DRIVER.store(true, Ordering::Relaxed) };
            // SAFETY: The driver is a shared library, and mapped.
            let Some(object) = (unsafe { LoadedObject::from_link_map(map) }) else { return };
            if let Err(error) = twin.hook(&object) {
                os::say(format_args!("not recording {name:?}: {error}"));
            }
        }
    });
}

/// To be called from `la_activity`, when the loader's lists are consistent again.
pub fn objects_consistent() {
    HAS_STARTED.store(true, Ordering::Relaxed);
}

/// To be called from `la_objclose`.
pub fn object_closed(map: &LinkMap) {
    if let Some(twin) = TWIN.get() {
        twin.release(map.bias());
    }
}

/// To be called from `la_preinit`. Loads the twin if a wrapper script overwrote `LD_PRELOAD`.
pub fn program_starting() {
    os::contain_panic(|| {
        let Some((own_name, _)) = os::own_module().filter(|_| TWIN.get().is_none()) else { return };
        if std::env::var_os(OUTPUT_VARIABLE).is_none() {
            return;
        }
        os::load_among_program_libraries(&CString::from(own_name));
        match TWIN.get() {
            Some(twin) if MISSED_A_DRIVER.load(Ordering::Relaxed) => {
                let address = twin.translate(hook_loaded_drivers as extern "C" fn() as usize);
                // SAFETY: The twin is this same library, now relocated and initialised.
                unsafe { std::mem::transmute::<usize, extern "C" fn()>(address)() };
            }
            Some(_) => {}
            None => os::say("not recording: the preload library cannot be loaded"),
        }
    });
}

/// Runs in the twin, because only there can the program's libraries be listed.
extern "C" fn hook_loaded_drivers() {
    os::contain_panic(|| match driver::install_in_running_process() {
        Ok(installed) => crate::session::lifecycle::arm_launched(installed.cuda_was_in_use),
        Err(error) => os::say(format_args!("not recording: {error}")),
    });
}

/// # Safety
///
/// `map` must be a second mapping of this library.
unsafe fn adopt_twin(map: &LinkMap) {
    let (Some((_, own_bias)), Some(path)) = (os::own_module(), std::env::var_os(OUTPUT_VARIABLE)) else {
        return;
    };
    // SAFETY: Passed on from the caller.
    let twin = TWIN.get_or_init(|| unsafe { Recorder::twin(map.bias().wrapping_sub(own_bias)) });
    // SAFETY: `OUTPUT` starts as zeros, so it is valid before the twin is relocated.
    let output = unsafe { twin.counterpart(&OUTPUT) };
    for (slot, byte) in output[..output.len() - 1].iter().zip(path.as_bytes()) {
        slot.store(*byte, Ordering::Relaxed);
    }
}
