//! The code that a program hands over: to load as a module, or to register with the runtime.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::entry;
use crate::image::{self, CUBIN_MAGIC, FATBIN_MAGIC, Layouts, Parameter};
use crate::model::Handle;

/// What nvcc puts around a fatbin that is part of a binary. A pointer to the fatbin follows.
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

/// Constructors fill this in before `main`, so it is no part of the simulator, which they must not start.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry { kernels: BTreeMap::new(), read: BTreeMap::new() });

struct Registry {
    /// By a kernel's stub on the host: the addresses of its fatbin and of its name.
    kernels: BTreeMap<Handle, (usize, usize)>,
    /// The fatbins that have been asked about. A framework has hundreds of megabytes of others.
    read: BTreeMap<usize, Layouts>,
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(binary: usize) -> usize {
    binary
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(binary: usize, stub: Handle, _function: usize, name: usize) {
    entry::keep_distinct("__cudaRegisterFunction");
    registry().kernels.insert(stub, (binary, name));
}

/// The parameters of a kernel that was registered.
///
/// # Safety
///
/// The library that registered `stub` must still be loaded.
pub unsafe fn registered(stub: Handle) -> Option<Vec<Parameter>> {
    let mut registry = registry();
    let (binary, name) = *registry.kernels.get(&stub).filter(|(_, name)| *name != 0)?;
    // SAFETY: Both lie in that library.
    let (layouts, name) = unsafe {
        (registry.read.entry(binary).or_insert_with(|| in_memory(binary as _)), CStr::from_ptr(name as _))
    };
    layouts.get(name.to_bytes()).cloned()
}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(binary: usize) {
    // At exit, a signal's handler may have interrupted the thread that holds the lock.
    if let Ok(mut registry) = REGISTRY.try_lock() {
        registry.read.remove(&binary);
    }
}

/// # Safety
///
/// `path` must be null or a C string.
pub unsafe fn in_file(path: *const c_char) -> Layouts {
    let _no_cancel = crate::cancel::NoCancel::new();
    // SAFETY: Passed on from the caller.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_string_lossy());
    let file = path
        .filter(|path| std::path::Path::new(&**path).is_file())
        .and_then(|path| std::fs::read(&*path).ok());
    file.map(|image| image::layouts(&image)).unwrap_or_default()
}

/// No call says how long an image is, so its own header has to.
///
/// # Safety
///
/// `start` must be null, or point to a whole image.
pub unsafe fn in_memory(start: *const u8) -> Layouts {
    // SAFETY: A byte is read only after those before it have matched, so text is not read beyond its end.
    unsafe {
        let begins = |magic: &[u8]| magic.iter().enumerate().all(|(index, byte)| *start.add(index) == *byte);
        let short = |offset: usize| usize::from(start.add(offset).cast::<u16>().read_unaligned());
        let long = |offset: usize| start.add(offset).cast::<usize>().read_unaligned();
        let length = match () {
            _ if start.is_null() => return Layouts::new(),
            _ if begins(&WRAPPER_MAGIC) => return in_memory(long(8) as _),
            _ if begins(&FATBIN_MAGIC) => short(6) + long(8),
            // The tables of program headers and of section headers come last.
            _ if begins(&CUBIN_MAGIC) => {
                (long(0x20) + short(0x36) * short(0x38)).max(long(0x28) + short(0x3a) * short(0x3c))
            }
            _ => CStr::from_ptr(start.cast()).count_bytes(),
        };
        image::layouts(std::slice::from_raw_parts(start, length))
    }
}
