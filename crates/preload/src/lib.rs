//! The entry points that glibc calls in an `LD_AUDIT` module, and the one that `vramtrace attach` calls.
//! `vramtrace_recorder` does the work.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod heap;

use std::ffi::{CStr, c_char, c_int, c_long, c_uint};
use std::fs::File;
use std::os::fd::FromRawFd;

use vramtrace_recorder::launch::{self, LinkMap};

/// Only the first version of the interface is needed.
#[unsafe(no_mangle)]
extern "C" fn la_version(_supported: c_uint) -> c_uint {
    heap::ask_for_static_tls();
    launch::auditing_begins();
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    path: *const c_char,
    _cookie: *mut usize,
    _origin: c_uint,
) -> *const c_char {
    // SAFETY: The loader passes a C string.
    launch::simulated_library(unsafe { CStr::from_ptr(path) }).map_or(path, CStr::as_ptr)
}

/// Returns zero, which asks for no auditing of symbol bindings.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    // SAFETY: The loader has just mapped the object.
    unsafe { launch::object_opened(map) };
    0
}

/// An object's cookie is its link map, unless `la_objopen` changes it.
#[unsafe(no_mangle)]
extern "C" fn la_objclose(cookie: &Option<&LinkMap>) -> c_uint {
    cookie.inspect(|map| launch::object_closed(map));
    0
}

#[unsafe(no_mangle)]
extern "C" fn la_preinit(_cookie: *mut usize) {
    launch::program_starting();
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    const LA_ACT_CONSISTENT: c_uint = 0;
    if activity == LA_ACT_CONSISTENT {
        launch::objects_consistent();
    }
}

/// Called by a program that links the library, to record in this one's place.
#[unsafe(no_mangle)]
extern "C" fn vramtrace_stand_down_v1() -> bool {
    launch::stand_down()
}

/// Called on a new thread, with the descriptor of a spool that is the library's from then on.
#[unsafe(no_mangle)]
unsafe extern "C" fn vramtrace_attach_v1(spool: c_int) {
    // SAFETY: The caller gives the descriptor up.
    vramtrace_recorder::attached::serve(unsafe { File::from_raw_fd(spool) });
}
