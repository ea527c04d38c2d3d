//! The short ways to begin a recording.

use std::path::Path;
use std::sync::Once;

use crate::builder::builder;
use crate::errors::StartError;
use crate::recording::Recording;

/// Records this process's CUDA allocations into `path` until the returned value is dropped or
/// the process exits. It is short for `builder().output(path).start()`.
///
/// Call it before the first use of CUDA, best on the first line of `main`, to see every block. It can also
/// be called later, and again after each drop: the figures and verdicts are then of the blocks allocated
/// since. That works on x86-64 with drivers of a form that vramtrace knows. Elsewhere a late start can miss
/// calls, so it says so, and the peak and the live bytes are unknown.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// let recording = vramtrace::start("run.vram")?;
/// assert!(recording.is_active());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A file already at `path` is renamed to `path.1`, and the next to `path.2`. Together they take
/// at most 1 GiB, unless [`Builder::max_size`](crate::Builder::max_size) says otherwise. If another
/// process is recording to `path`, this one puts its process ID before the extension.
///
/// Under `vramtrace record`, the file is the one that `record` was given, and the recording lasts until
/// the process exits. Without a CUDA driver, or on a full disk, this prints the reason on standard
/// error and returns an inactive [`Recording`].
///
/// # Errors
///
/// Only for mistakes of the caller: a path that cannot be created, an invalid `VRAMTRACE_*` variable,
/// or a second recording while one is running.
pub fn start(path: impl AsRef<Path>) -> Result<Recording, StartError> {
    builder().output(path).start()
}

/// For tests: starts a recording without a file, which lasts until the process exits. Does nothing if a
/// recording is already running.
///
/// Call it first in every test that uses CUDA, since any of them may run first. See
/// [`measure`](crate::measure) for an example.
///
/// # Panics
///
/// If a `VRAMTRACE_*` variable is invalid, or names a file that cannot be created.
pub fn ensure_started() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| match builder().start() {
        Ok(recording) => std::mem::forget(recording),
        Err(StartError::AlreadyRecording) => {}
        Err(error) => panic!("vramtrace: {error}"),
    });
}
