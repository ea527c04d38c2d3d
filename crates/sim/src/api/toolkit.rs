//! Which release of the toolkit the program was built with. A few functions keep their name across releases
//! that changed their arguments.

use std::ffi::CStr;

pub const RUNTIME_11: &CStr = c"libcudart.so.11.0";
pub const RUNTIME_13: &CStr = c"libcudart.so.13";
pub const CUDNN_8: &CStr = c"libcudnn.so.8";

/// Each versioned name is a file of its own, which only depends on the simulator.
pub fn has_loaded(library: &CStr) -> bool {
    // SAFETY: This loads nothing. A failure's message is taken, so that the program's own `dlerror` does not find it.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            _ = libc::dlerror()
        } else {
            _ = libc::dlclose(handle)
        }
        !handle.is_null()
    }
}
