//! Finds Python in the process, and completes the recording when Python ends it with `_exit`.

use std::ffi::c_int;
use std::ops::ControlFlow;

use crate::os::{self, LoadedObject};
use crate::{lifecycle, python};

/// True the one time that Python is found.
pub fn install() -> bool {
    // SAFETY: The addresses are those of exports. A process that has run Python never unloads it.
    let is_new = unsafe { python::attach(find) };
    if is_new {
        // `multiprocessing` ends its workers with `os._exit`. Only Python's own calls are sent here: others
        // may come from a signal handler, where the recording cannot be completed.
        os::for_each_object::<()>(|object| {
            let is_python = may_be_python(object) && object.export("Py_GetVersion").is_some();
            for import in is_python.then(|| object.imports_of("_exit")).into_iter().flatten() {
                // SAFETY: It has the signature of `_exit`. If the slot cannot be written, `_exit` works as ever.
                let _ = unsafe { object.redirect_import(&import, finish_and_exit as *const () as usize) };
            }
            ControlFlow::Continue(())
        });
    }
    is_new
}

/// The program comes first, as it does for the loader: it may hold the copy of a variable that is in use.
fn find(name: &str) -> Option<usize> {
    os::for_each_object(|object| match may_be_python(object).then(|| object.export(name)).flatten() {
        Some(export) => ControlFlow::Break(export.address),
        None => ControlFlow::Continue(()),
    })
}

fn may_be_python(object: &LoadedObject<'_>) -> bool {
    object.name.is_empty() || object.is_named("libpython3")
}

extern "C" fn finish_and_exit(status: c_int) -> ! {
    os::contain_panic(lifecycle::finish_own_session);
    // SAFETY: The call that Python asked for.
    unsafe { libc::_exit(status) }
}
