//! The public way to begin and end a recording.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use crate::{builder, linked};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// The one branch.
#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

pub(crate) fn switch(on: bool) {
    IS_ON.store(on, Ordering::Relaxed);
    #[cfg(feature = "tracing")]
    tracing_core::callsite::rebuild_interest_cache();
}

/// Records this process's CUDA allocations into `path` until the returned value is dropped or
/// the process exits. It is short for `builder().output(path).start()`.
///
/// Call it before the first use of CUDA, best on the first line of `main`. A later start can miss
/// calls, so the peak and the live bytes are then unknown and no leak is reported.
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
/// Under `vramtrace record`, the file is the one that `record` was given, and the recording lasts
/// until the process exits. Without a CUDA driver, or on a full disk, this says so on standard
/// error and returns an inactive [`Recording`].
///
/// # Errors
///
/// Only for mistakes of the caller: a path that cannot be created, a `VRAMTRACE_*` variable that
/// makes no sense, or a second recording while one is running.
pub fn start(path: impl AsRef<Path>) -> Result<Recording, StartError> {
    builder().output(path).start()
}

/// For tests: keeps figures in memory for the rest of the process, unless a recording is running.
///
/// Call it first in every test that uses CUDA, since any of them may run first. See
/// [`measure`](crate::measure) for an example.
///
/// # Panics
///
/// If a `VRAMTRACE_*` variable makes no sense, or names a file that cannot be created.
pub fn ensure_started() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| match builder().start() {
        Ok(recording) => std::mem::forget(recording),
        Err(StartError::AlreadyRecording) => {}
        Err(error) => panic!("vramtrace: {error}"),
    });
}

/// A running recording. Dropping it completes the file, with a bounded wait.
#[must_use = "the recording ends when this is dropped: bind it, as in `let _recording = …`"]
pub struct Recording {
    pub(crate) owner: Option<linked::Owner>,
}

impl Recording {
    /// Whether calls are being recorded. If not, it was switched off, or the reason has gone to
    /// standard error.
    pub fn is_active(&self) -> bool {
        self.owner.as_ref().is_some_and(linked::Owner::is_recording)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recording").field("active", &self.is_active()).finish()
    }
}

/// Why [`start`] refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// An earlier [`Recording`] has not been dropped.
    #[error("a recording is already running in this process")]
    AlreadyRecording,
    /// The snapshot file cannot be created.
    #[error("cannot create the snapshot {path:?}: {cause}")]
    #[non_exhaustive]
    CannotCreate {
        /// The path that was asked for.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },
    /// A value given to the builder, or in the environment, makes no sense.
    #[error("{setting}: {problem}")]
    #[non_exhaustive]
    BadSetting {
        /// The name of the method or the variable.
        setting: &'static str,
        /// What is wrong, and what would be right.
        problem: String,
    },
}

/// Why there are no live figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// No [`Recording`] is active.
    #[error("vramtrace is not recording: it was not started, is switched off, or found no CUDA driver")]
    Off,
    /// Calls may bypass the recorder, so any figure could be wrong.
    #[error("CUDA was in use before vramtrace was started, so its figures could be wrong: start it first")]
    StartedLate,
    /// The program uses a driver function that this version cannot record.
    #[error("the program uses a CUDA function that vramtrace cannot record, so its figures could be wrong")]
    MissesCalls,
    /// The recorder gave up, and has said why on standard error.
    #[error("vramtrace has stopped recording")]
    Stopped,
    /// The recorder is waiting for a slow disk. Asking again may succeed.
    #[error("vramtrace did not catch up with the program in time")]
    Busy,
}
