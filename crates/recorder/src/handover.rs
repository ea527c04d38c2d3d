//! What one copy of the recorder tells another in the same process.
//!
//! Under `vramtrace record`, the auditing copy hands its settings to the twin that records, and a
//! program that links `vramtrace` asks that twin to stand down.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::{AtomicU8, Ordering};

use crate::os;
use crate::session::{Origin, Plan, Start};
use crate::settings::{self, MAX_SIZE_VARIABLE, Settings};

/// Holds the absolute path of the recording.
pub const OUTPUT_VARIABLE: &str = "VRAMTRACE_RECORD_OUTPUT";

const HANDED_VARIABLES: [&str; 6] = [
    OUTPUT_VARIABLE,
    MAX_SIZE_VARIABLE,
    settings::MAX_MEMORY_VARIABLE,
    settings::TRIGGERS_VARIABLE,
    settings::INTERVAL_VARIABLE,
    settings::USES_VARIABLE,
];

type HandedValues = [[AtomicU8; libc::PATH_MAX as usize]; HANDED_VARIABLES.len()];

/// The values of those variables, zero-terminated, as the auditing copy leaves them for its twin. The
/// program may clear its environment before it first uses CUDA.
pub static HANDED_VALUES: HandedValues = [const { [const { AtomicU8::new(0) }; _] }; _];

/// In the auditing copy: fills in the twin's `HANDED_VALUES`.
pub fn copy_environment_to(values: &HandedValues) {
    for (slots, name) in values.iter().zip(HANDED_VARIABLES) {
        let value = std::env::var_os(name).unwrap_or_default();
        for (slot, byte) in slots[..slots.len() - 1].iter().zip(value.as_bytes()) {
            slot.store(*byte, Ordering::Relaxed);
        }
    }
}

/// In the twin: how to record, if this process runs under `vramtrace record`.
pub fn plan(started_late: bool) -> Option<Plan> {
    let handed = |name: &str| {
        let value = &HANDED_VALUES[HANDED_VARIABLES.iter().position(|handed| *handed == name)?];
        let bytes = value.iter().map(|byte| byte.load(Ordering::Relaxed)).take_while(|byte| *byte != 0);
        Some(OsString::from_vec(bytes.collect())).filter(|value| !value.is_empty())
    };
    let mut settings = Settings { output: Some(handed(OUTPUT_VARIABLE)?.into()), ..Settings::default() };
    if let Err(error) = settings.apply_variables(handed) {
        os::say(error);
    }
    Some(Plan { settings, start: Start::unhooked(started_late), origin: Origin::Launcher })
}

/// In a program that links the library: has the launcher's recorder stand down, if there is one.
/// The program's own recorder is the better one: it knows the tags, and can give live figures.
#[allow(unsafe_code)]
pub fn take_over() -> bool {
    os::find_symbol(c"vramtrace_stand_down_v1").is_some_and(|address| {
        // SAFETY: That is the signature of the function with this name.
        unsafe { std::mem::transmute::<usize, extern "C" fn() -> bool>(address)() }
    })
}
