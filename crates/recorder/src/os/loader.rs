//! Questions to the dynamic loader.

use std::ffi::{CStr, c_int, c_void};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::elf::LoadedObject;
use super::fork::ForkBlocker;
use super::panic::contain_panic;
use super::patches::{self, Patch};

/// Visits the loaded objects, the program first. None is unloaded during the visit.
pub fn for_each_object<T>(mut visit: impl FnMut(&LoadedObject<'_>) -> ControlFlow<T>) -> Option<T> {
    let mut found = None;
    iterate(&mut |info| {
        // SAFETY: The loader keeps the object mapped while its callback runs.
        found = visit(&unsafe { LoadedObject::from_phdr_info(info) }).break_value();
        found.is_some()
    });
    found
}

/// Puts back what was overwritten since `remember_patches`, where nobody has overwritten it again.
pub fn undo_patches() {
    for Patch { slot, old, new } in patches::take().into_iter().rev() {
        for_each_object(|object| {
            if !object.has_address(slot) {
                return ControlFlow::Continue(());
            }
            // SAFETY: It is an aligned word of this object, which gets back the value that it had. A failure
            // leaves a hook, which only forwards.
            unsafe {
                if AtomicUsize::from_ptr(slot as *mut usize).load(Ordering::Acquire) == new {
                    let _ = object.overwrite(slot, old);
                }
            }
            ControlFlow::Break(())
        });
    }
}

/// One more than the unloads that an audit module has heard of. Zero without one.
pub static AUDITED_UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Changes whenever a library is unloaded.
#[inline]
pub fn unload_count() -> u64 {
    match AUDITED_UNLOADS.load(Ordering::Acquire) {
        0 => {
            let _no_fork = ForkBlocker::new();
            counter(|info| info.dlpi_subs)
        }
        heard => heard,
    }
}

/// Changes whenever a library is loaded.
pub fn load_count() -> u64 {
    counter(|info| info.dlpi_adds)
}

/// Every object's entry has the loader's counters, so the first will do.
fn counter(field: fn(&libc::dl_phdr_info) -> u64) -> u64 {
    let mut count = 0;
    iterate(&mut |info| {
        count = field(info);
        true
    });
    count
}

type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

/// Stops when `visit` returns true.
fn iterate(mut visit: Visitor<'_>) {
    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: The loader passes a valid `info`, and `visit` is the pointer given below.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<Visitor<'_>>()) };
        contain_panic(|| visit(info)).unwrap_or(true).into()
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast()) };
}

/// The name and load address of the object that holds this code.
pub fn own_module() -> Option<(&'static CStr, usize)> {
    static OWN: std::sync::OnceLock<Option<(&CStr, usize)>> = std::sync::OnceLock::new();
    *OWN.get_or_init(|| {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `info` is read only if `dladdr` filled it. The name lives as long as this code.
        unsafe {
            (libc::dladdr(own_module as *const c_void, info.as_mut_ptr()) != 0).then(|| {
                let info = info.assume_init();
                (CStr::from_ptr(info.dli_fname), info.dli_fbase as usize)
            })
        }
    })
}

/// Keeps `dlclose` from unloading the hooks, if they are part of a library.
pub fn pin_own_module() {
    if let Some((name, _)) = own_module() {
        open(name, libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
    }
}

/// Loads a library for good, if it can be found.
pub fn load_library(name: &CStr) {
    open(name, libc::RTLD_NODELETE);
}

fn open(name: &CStr, flags: c_int) {
    // SAFETY: `name` is a valid string. A failure's message is taken, so that the program's own
    // next `dlerror` does not find it.
    unsafe {
        if libc::dlopen(name.as_ptr(), flags | libc::RTLD_LAZY | libc::RTLD_LOCAL).is_null() {
            libc::dlerror();
        }
    }
}

/// From an audit module: loads a library into the program's namespace.
pub fn load_among_program_libraries(path: &CStr) {
    // SAFETY: `path` is a valid string.
    unsafe { libc::dlmopen(libc::LM_ID_BASE, path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
}

/// The address of an export of the program or of a library that it started with.
pub fn find_symbol(name: &CStr) -> Option<usize> {
    // SAFETY: `name` is a valid string. A failure's message is taken, as in `open`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        Some(address as usize).filter(|address| *address != 0)
    }
}
