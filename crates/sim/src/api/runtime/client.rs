//! How the runtime calls the driver, and the context and last error that it keeps for a thread.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::from_mut;
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use crate::api::entry;
use crate::error::Error;
use crate::model::{Device, Handle};

/// Whatever goes in an integer register. No function here takes more than six, or anything else.
pub type Word = usize;
pub type Status = Result<(), u32>;

thread_local! {
    pub static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

pub fn driver(function: &CStr, given: &[Word]) -> Status {
    let [a, b, c, d, e, f] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    static LIBRARY: OnceLock<Word> = OnceLock::new();
    // SAFETY: The library is this one, which is never unloaded. The function ignores arguments
    // beyond its own, and the program has vouched for those.
    let code = unsafe {
        let open = || libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) as Word;
        let library = *LIBRARY.get_or_init(open) as *mut c_void;
        let found: Option<extern "C" fn(Word, Word, Word, Word, Word, Word) -> u32> =
            std::mem::transmute(libc::dlsym(library, function.as_ptr()));
        found.map_or(Error::NotSupported as u32, |function| function(a, b, c, d, e, f))
    };
    if code == 0 { Ok(()) } else { Err(code) }
}

pub fn initialise() -> Status {
    static INITIALISED: Once = Once::new();
    let mut status = Ok(());
    INITIALISED.call_once(|| status = driver(c"cuInit", &[]));
    status
}

/// Frameworks ask for this many times for each tensor, and nothing hooks it, so it goes straight to the model.
pub fn current_device() -> Result<Option<Device>, u32> {
    initialise()?;
    let simulator = entry::simulator().map_err(|error| error as u32)?;
    (simulator.current_handle() != Handle(0))
        .then(|| simulator.current_device())
        .transpose()
        .map_err(|error| error as u32)
}

/// The runtime keeps one reference to each primary context that it uses.
pub fn use_device(device: i32) -> Status {
    static RETAINED: Mutex<Vec<(i32, Word)>> = Mutex::new(Vec::new());
    initialise()?;
    let mut retained = RETAINED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut context = retained.iter().find(|(own, _)| *own == device).map_or(0, |(_, context)| *context);
    if context == 0 {
        driver(c"cuDevicePrimaryCtxRetain", &[from_mut(&mut context) as Word, device as Word])?;
        retained.push((device, context));
    }
    driver(c"cuCtxSetCurrent", &[context])
}

pub fn in_context(function: &CStr, arguments: &[Word]) -> Status {
    if current_device()?.is_none() {
        use_device(0)?;
    }
    driver(function, arguments)
}

pub fn without_context(function: &CStr, arguments: &[Word]) -> Status {
    initialise().and_then(|()| driver(function, arguments))
}

/// The runtime's codes are the driver's, for all that the simulator returns.
pub fn finish(status: Status) -> u32 {
    let is_an_error = |code: &u32| *code != Error::NotReady as u32;
    status
        .inspect_err(|code| LAST_ERROR.set(Some(*code).filter(is_an_error).unwrap_or(LAST_ERROR.get())))
        .err()
        .unwrap_or(0)
}
