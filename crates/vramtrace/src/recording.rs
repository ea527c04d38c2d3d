//! The public way to begin and end a recording.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::linked;

/// Records this process's CUDA allocations into `path` until the returned value is dropped or
/// the process exits.
///
/// Call it before the first use of CUDA, best on the first line of `main`. A later start can miss
/// calls, so its report leaves the peak and the live bytes unknown.
///
/// A file already at `path` is renamed to `path.1`, or the next free number. A forked child that
/// uses CUDA gets a file of its own, with its process ID before the extension.
///
/// Without a CUDA driver, on a full disk, or under `vramtrace record` (which is recording
/// already), this says so on standard error and returns an inactive [`Recording`].
///
/// # Errors
///
/// Only for mistakes of the caller: a path that cannot be created, or a second recording while
/// one is running.
pub fn start(path: impl AsRef<Path>) -> Result<Recording, StartError> {
    linked::start(path.as_ref()).map(|owner| Recording { owner })
}

/// A running recording. Dropping it completes the file, with a bounded wait.
#[must_use = "the recording ends when this is dropped: bind it, as in `let _recording = …`"]
pub struct Recording {
    owner: Option<linked::Owner>,
}

impl Recording {
    /// Whether calls are being recorded. If not, the reason has gone to standard error.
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
}
