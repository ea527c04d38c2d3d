//! Recognises the Python in this process, and finds the calling thread's frames in it.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::sync::OnceLock;
use std::time::SystemTime;

use super::code::{Types, field};
use super::code_reuse;
use super::frames::Frames;
use super::layout::Layout;
use super::shutdown::{self, Reading};
use crate::os;

/// `tp_basicsize` in a type object.
const FIXED_SIZE: usize = 32;

pub struct Interpreter {
    layout: &'static Layout,
    types: Types,
    own_thread_state: unsafe extern "C" fn() -> usize,
    is_finalising: unsafe extern "C" fn() -> c_int,
    started: Option<SystemTime>,
}

/// Or else the version that is not known.
static FOUND: OnceLock<Result<Interpreter, String>> = OnceLock::new();

/// Has effect only the first time that `find` knows Python's symbols. Returns true that time.
///
/// # Safety
///
/// `find` must give the addresses of the exports of a library that is loaded for good.
pub unsafe fn attach(find: impl Fn(&str) -> Option<usize>) -> bool {
    let Some(get_version) = FOUND.get().is_none().then(|| find("Py_GetVersion")).flatten() else {
        return false;
    };
    // SAFETY: That is its signature in every version, and it may be called at any time.
    let version =
        unsafe { CStr::from_ptr(transmute::<usize, unsafe extern "C" fn() -> *const c_char>(get_version)()) };
    let version = version.to_string_lossy();
    // SAFETY: Passed on from the caller.
    let found =
        FOUND.get_or_init(|| unsafe { Interpreter::new(&version, find) }.ok_or_else(|| short(&version)));
    if let Err(version) = found {
        os::say(format_args!(
            "not recording Python frames: vramtrace does not know Python {version}. Native frames are still recorded"
        ));
    }
    true
}

fn short(description: &str) -> String {
    let version = description.split(' ').next().unwrap_or_default();
    format!("{version}{}", if description.contains("free-threading") { " (free-threaded)" } else { "" })
}

pub fn unknown_version() -> Option<&'static str> {
    FOUND.get()?.as_ref().err().map(String::as_str)
}

/// When the process that Python was found in was started. A forked child keeps its parent's answer.
pub fn started() -> Option<SystemTime> {
    Interpreter::get()?.started
}

impl Interpreter {
    #[inline]
    pub fn get() -> Option<&'static Self> {
        FOUND.get()?.as_ref().ok()
    }

    /// `None` on a thread that is not running Python, and once Python shuts down.
    #[inline]
    pub fn frames(&self) -> Option<Frames> {
        let reading = Reading::begin()?;
        // SAFETY: Neither function needs the GIL. The state and the frames are the calling thread's own,
        // which only that thread changes until Python finalises.
        unsafe {
            let state = ((self.is_finalising)() == 0)
                .then(|| (self.own_thread_state)())
                .filter(|state| *state != 0)?;
            reading.make_finalisation_wait();
            let follow = |from, offset: &usize| Some(field::<usize>(from, *offset)).filter(|next| *next != 0);
            let innermost = self.layout.to_frame.iter().try_fold(state, follow)?;
            Some(Frames { layout: self.layout, types: self.types, innermost, _reading: reading })
        }
    }

    /// # Safety
    ///
    /// As for [`attach`].
    unsafe fn new(version: &str, find: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let layout = Layout::of(version)?;
        let types = Types {
            code: find("PyCode_Type")?,
            string: find("PyUnicode_Type")?,
            bytes: find("PyBytes_Type")?,
        };
        let runtime = find("_PyRuntime")?;
        // SAFETY: The reads lie within those static objects, and the functions have these signatures.
        unsafe {
            // A build with other options, such as one that traces references, has other sizes.
            let is_as_expected = field::<usize>(types.code, FIXED_SIZE) == layout.code_bytes
                && layout.published.iter().all(|(at, offset)| field::<usize>(runtime, *at) == *offset);
            let interpreter = Self {
                layout: is_as_expected.then_some(layout)?,
                types,
                own_thread_state: transmute::<usize, unsafe extern "C" fn() -> usize>(find(
                    "PyGILState_GetThisThreadState",
                )?),
                is_finalising: transmute::<usize, unsafe extern "C" fn() -> c_int>(
                    find("Py_IsFinalizing").or_else(|| find("_Py_IsFinalizing"))?,
                ),
                started: os::process_started(),
            };
            shutdown::prepare(find)?;
            code_reuse::install(types.code);
            Some(interpreter)
        }
    }
}
