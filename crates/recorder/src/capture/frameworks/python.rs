//! Finds Python in the process, and completes the recording when Python ends it without exit handlers.

use std::ffi::c_int;
use std::ops::ControlFlow;

use crate::os::{self, LoadedObject};
use crate::{lifecycle, python};

/// True the one time that Python is found.
pub fn install() -> bool {
    // SAFETY: The addresses are those of exports. A process that has run Python never unloads it.
    let is_new = unsafe { python::attach(find) };
    if is_new || python::started().is_some() {
        // `multiprocessing` ends its workers with `os._exit`, and after Ctrl-C Python ends by `kill`. Only Python's
        // own calls are sent here: whoever else calls `_exit` wants no delay.
        let hooks = [
            ("_exit", finish_and_exit as *const () as usize),
            ("kill", finish_and_kill as *const () as usize),
        ];
        os::for_each_object::<()>(|object| {
            let is_python = may_be_python(object) && object.export("Py_GetVersion").is_some();
            for (name, hook) in hooks.into_iter().filter(|_| is_python) {
                for import in object.imports_of(name) {
                    // SAFETY: Each hook has its function's signature. If the slot cannot be written, nothing changes.
                    let _ = unsafe { object.redirect_import(&import, hook) };
                }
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

extern "C" fn finish_and_kill(process: libc::pid_t, signal: c_int) -> c_int {
    // SAFETY: Both structures are plain data that the calls only fill in. The last call is the one that Python asked for.
    unsafe {
        let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        let ends_this_process = (process, signal) == (libc::getpid(), libc::SIGINT)
            && libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked) == 0
            && (action.sa_sigaction, libc::sigismember(&blocked, signal)) == (libc::SIG_DFL, 0);
        if ends_this_process {
            os::contain_panic(lifecycle::finish_own_session);
        }
        libc::kill(process, signal)
    }
}
