//! How `vramtrace record` gets the recorder into a program, through its preload library.
//!
//! The preload library is loaded twice. As an `LD_AUDIT` module it lives in a namespace of its
//! own, hears of each library as it is mapped, and points the driver's symbols at the hooks of
//! its twin. The twin, loaded by `LD_PRELOAD`, lives among the program's libraries and records.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::capture::hooks::{self, ForeignHooks, RecorderCopy};
use crate::os::{self, LoadedObject};
use crate::settings::{BadSetting, Settings};
use crate::{handover, lifecycle};

pub use crate::handover::OUTPUT_VARIABLE;
pub use crate::os::{LinkMap, OwnHeap};

/// Holds the folder of the simulator's libraries, when the program is to use those in place of NVIDIA's.
pub const SIMULATOR_VARIABLE: &str = "VRAMTRACE_SIM_LIBRARIES";

/// For `GLIBC_TUNABLES`: the default, and as much again for the two copies of the preload library.
pub const STATIC_TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls=1024";

static TWIN: OnceLock<RecorderCopy> = OnceLock::new();
/// The libraries that the program starts with are all mapped, and its code may have run.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static MISSED_A_DRIVER: AtomicBool = AtomicBool::new(false);

/// Checks the `VRAMTRACE_*` variables that the recorded program would inherit.
pub fn check_variables() -> Result<(), BadSetting> {
    Settings::default().apply_variables(|name| std::env::var_os(name))
}

/// To be exported as `vramtrace_stand_down_v1`, which programs built with any release look for.
/// True if this recorder now only passes calls on.
pub fn stand_down() -> bool {
    lifecycle::stand_down()
}

/// To be called from `la_version`. If a wrapper has overwritten `LD_PRELOAD`, the twin would be missing
/// while constructors run, and they use CUDA.
pub fn auditing_begins() {
    os::contain_panic(|| {
        if let (Some((own_name, _)), Some(_)) = (os::own_module(), std::env::var_os(OUTPUT_VARIABLE)) {
            os::require_preload(own_name);
        }
    });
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
        let is_twin = os::own_module().is_some_and(|(own_name, _)| own_name == name);
        if let Some(bytes) = static_tls.filter(|_| !HAS_STARTED.load(Ordering::Relaxed)) {
            // This copy has taken as much as its twin.
            os::require_static_tls(if is_twin { 2 * bytes } else { bytes });
        }
        if is_twin {
            // SAFETY: The same path was loaded a moment ago, so this is the same library.
            unsafe { adopt_twin(map) };
        } else if hooks::is_driver_name(name, soname) {
            let Some(twin) = TWIN.get() else { return MISSED_A_DRIVER.store(true, Ordering::Relaxed) };
            // SAFETY: The driver is a shared library, and mapped.
            let Some(object) = (unsafe { LoadedObject::from_link_map(map) }) else { return };
            if let Err(error) = twin.hook(&object, ForeignHooks::Refuse) {
                os::say(format_args!("not recording {name:?}: {error}"));
            }
        }
    });
}

/// To be called from `la_objsearch`, with each path at which the loader is about to look for a library.
/// Returns the simulator's library of that name, which an RPATH or a full path would otherwise bypass.
pub fn simulated_library(path: &CStr) -> Option<&'static CStr> {
    static STAND_INS: OnceLock<Vec<CString>> = OnceLock::new();
    let stand_ins = STAND_INS.get_or_init(|| {
        let files = std::env::var_os(SIMULATOR_VARIABLE).and_then(|dir| std::fs::read_dir(dir).ok());
        let paths = files.into_iter().flatten().flatten().map(|file| file.path().into_os_string().into_vec());
        paths.flat_map(CString::new).collect()
    });
    let file_name = &path.to_bytes()[path.to_bytes().iter().rposition(|byte| *byte == b'/')?..];
    // NVIDIA's NCCL loads without a GPU, and has functions that the simulator lacks. No package brings its own
    // driver or NVML, so one that comes first was put there on purpose.
    let is_left_alone =
        [&b"/libnccl"[..], b"/libcuda.", b"/libnvidia-ml."].iter().any(|name| file_name.starts_with(name));
    let is_wanted = |stand_in: &&CString| stand_in.as_bytes().ends_with(file_name) && !is_left_alone;
    stand_ins.iter().find(is_wanted).map(CString::as_c_str)
}

/// To be called from `la_activity`, when the loader's lists are consistent again.
pub fn objects_consistent() {
    HAS_STARTED.store(true, Ordering::Relaxed);
}

/// To be called from `la_objclose`.
pub fn object_closed(map: &LinkMap) {
    if let Some(twin) = TWIN.get() {
        twin.release(map.bias());
        count_unload(twin);
    }
}

/// Spares the twin from asking the loader, under its lock, at each call.
fn count_unload(twin: &RecorderCopy) {
    // SAFETY: The counter starts as zero, so it is valid before the twin is relocated.
    unsafe { twin.counterpart(&os::AUDITED_UNLOADS) }.fetch_add(1, Ordering::AcqRel);
}

/// To be called from `la_preinit`. Loads the twin late, if it is missing and the program could not be
/// started again with it.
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
    os::contain_panic(|| match hooks::install_in_running_process(|| false) {
        Ok(installed) => handover::plan(installed.cuda_was_in_use).into_iter().for_each(lifecycle::arm),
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
    let twin = TWIN.get_or_init(|| unsafe { RecorderCopy::twin(map.bias().wrapping_sub(own_bias)) });
    count_unload(twin);
    // SAFETY: `HANDED_VALUES` starts as zeros, so it is valid before the twin is relocated.
    handover::copy_environment_to(unsafe { twin.counterpart(&handover::HANDED_VALUES) });
}
