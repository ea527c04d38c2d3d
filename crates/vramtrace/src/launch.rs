//! What `vramtrace record` and its preload library share. Not for programs: it may change in any
//! release.
//!
//! The preload library is loaded twice. As an `LD_AUDIT` module it lives in a namespace of its
//! own, hears of each library as it is mapped, and points the driver's symbols at the hooks of
//! its twin. The twin, loaded by `LD_PRELOAD`, lives among the program's libraries and records.

#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use crate::StartError;
use crate::driver::{self, ForeignHooks, Recorder};
use crate::os::{self, LoadedObject};
use crate::session::{Origin, Plan, lifecycle};
use crate::settings::{self, Settings};

pub use crate::os::LinkMap;
pub use crate::settings::{MAX_SIZE_VARIABLE, parse_max_size};

/// Holds the absolute path of the snapshot.
pub const OUTPUT_VARIABLE: &str = "VRAMTRACE_RECORD_OUTPUT";

const HANDED_VARIABLES: [&str; 4] =
    [OUTPUT_VARIABLE, MAX_SIZE_VARIABLE, settings::TRIGGERS_VARIABLE, settings::INTERVAL_VARIABLE];

/// Their values, zero-terminated, as the auditing copy leaves them for its twin. The program may
/// clear its environment before it first uses CUDA.
static HANDED_VALUES: [[AtomicU8; libc::PATH_MAX as usize]; HANDED_VARIABLES.len()] =
    [const { [const { AtomicU8::new(0) }; _] }; _];

static TWIN: OnceLock<Recorder> = OnceLock::new();
/// The libraries that the program starts with are all mapped, and its code may have run.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static MISSED_A_DRIVER: AtomicBool = AtomicBool::new(false);

/// In the twin: how to record, if this process runs under `vramtrace record`.
pub(crate) fn plan(started_late: bool) -> Option<Plan> {
    let handed = |name: &str| {
        let value = &HANDED_VALUES[HANDED_VARIABLES.iter().position(|handed| *handed == name)?];
        let bytes = value.iter().map(|byte| byte.load(Ordering::Relaxed)).take_while(|byte| *byte != 0);
        Some(OsString::from_vec(bytes.collect())).filter(|value| !value.is_empty())
    };
    let mut settings = Settings { output: Some(handed(OUTPUT_VARIABLE)?.into()), ..Settings::default() };
    if let Err(error) = settings.apply_variables(handed) {
        os::say(error);
    }
    Some(Plan { settings, started_late, origin: Origin::Launcher })
}

/// Whether the variables that a program would inherit make sense.
pub fn check_variables() -> Result<(), StartError> {
    Settings::default().apply_variables(|name| std::env::var_os(name))
}

/// To be exported as `vramtrace_stand_down_v1`, which programs built with any release look for.
/// True if this recorder now only passes calls on.
pub fn stand_down() -> bool {
    lifecycle::stand_down()
}

/// In a program that links the library: has the launcher's recorder stand down, if there is one.
/// The program's own knows its tags, and can answer its questions.
pub(crate) fn take_over() -> bool {
    os::find_symbol(c"vramtrace_stand_down_v1").is_some_and(|address| {
        // SAFETY: That is the signature of the function with this name.
        unsafe { std::mem::transmute::<usize, extern "C" fn() -> bool>(address)() }
    })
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
            if let Err(error) = twin.hook(&object, ForeignHooks::Refuse) {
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
    os::contain_panic(|| match driver::install_in_running_process(|| false) {
        Ok(installed) => lifecycle::arm_launched(installed.cuda_was_in_use),
        Err(error) => os::say(format_args!("not recording: {error}")),
    });
}

/// # Safety
///
/// `map` must be a second mapping of this library.
unsafe fn adopt_twin(map: &LinkMap) {
    let (Some((_, own_bias)), Some(_)) = (os::own_module(), std::env::var_os(OUTPUT_VARIABLE)) else {
        return;
    };
    // SAFETY: Passed on from the caller.
    let twin = TWIN.get_or_init(|| unsafe { Recorder::twin(map.bias().wrapping_sub(own_bias)) });
    // SAFETY: `HANDED_VALUES` starts as zeros, so it is valid before the twin is relocated.
    for (slots, name) in unsafe { twin.counterpart(&HANDED_VALUES) }.iter().zip(HANDED_VARIABLES) {
        let value = std::env::var_os(name).unwrap_or_default();
        for (slot, byte) in slots[..slots.len() - 1].iter().zip(value.as_bytes()) {
            slot.store(*byte, Ordering::Relaxed);
        }
    }
}
