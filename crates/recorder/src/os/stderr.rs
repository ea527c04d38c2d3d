//! Messages on the program's standard error.

use std::fmt::Display;

use super::thread::NoCancel;

/// Writes one line to standard error. Unlike `eprintln!` it takes no lock and cannot panic.
pub fn say(message: impl Display) {
    let _no_cancel = NoCancel::new();
    let line = format!("vramtrace: {message}\n");
    // SAFETY: The pointer and length are those of a live string.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
