//! Why a recording does not start, or has no figures.

use std::io;
use std::path::PathBuf;

use vramtrace_recorder::settings::BadSetting;
use vramtrace_recorder::{NoFigures, StartFailure};

/// Why [`start`](crate::start) refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// An earlier [`Recording`](crate::Recording) has not been dropped.
    #[error("a recording is already running in this process")]
    AlreadyRecording,
    /// The recording's file cannot be created.
    #[error("cannot create the snapshot {path:?}: {cause}")]
    #[non_exhaustive]
    CannotCreate {
        /// The path that was asked for.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },
    /// A value given to the builder, or in the environment, is invalid.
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
    /// No [`Recording`](crate::Recording) is active.
    #[error("vramtrace is not recording: it was not started, is switched off, or found no CUDA driver")]
    Off,
    /// The start was late, with a driver that cannot be hooked then. Calls may bypass the recorder, so any
    /// figure could be wrong.
    #[error(
        "CUDA was in use before vramtrace was started, so its figures could be wrong: start vramtrace before any use of CUDA"
    )]
    StartedLate,
    /// The program uses a driver function that this version cannot record.
    #[error("the program uses a CUDA function that vramtrace cannot record, so its figures could be wrong")]
    MissesCalls,
    /// Recording has stopped early. The reason was printed on standard error.
    #[error("vramtrace has stopped recording")]
    Stopped,
    /// The recorder is waiting for a slow disk. Asking again may succeed.
    #[error("vramtrace is still processing earlier calls, probably because of a slow disk")]
    Busy,
    /// The program has had more live blocks than the recorder's [memory budget](crate::Builder::max_memory)
    /// has room for.
    #[error(
        "the program has had more live blocks than vramtrace's memory budget has room for: raise VRAMTRACE_MAX_MEMORY"
    )]
    OverMemoryBudget,
}

// These are not `From` implementations, which would make the recorder's types part of the API.

impl StartError {
    pub(crate) fn new(failure: StartFailure) -> Self {
        match failure {
            StartFailure::AlreadyRecording => Self::AlreadyRecording,
            StartFailure::CannotCreate { path, cause } => Self::CannotCreate { path, cause },
            StartFailure::BadSetting(BadSetting { setting, problem }) => {
                Self::BadSetting { setting, problem }
            }
        }
    }
}

impl Unavailable {
    pub(crate) fn new(reason: NoFigures) -> Self {
        match reason {
            NoFigures::Off => Self::Off,
            NoFigures::StartedLate => Self::StartedLate,
            NoFigures::MissesCalls => Self::MissesCalls,
            NoFigures::Stopped => Self::Stopped,
            NoFigures::Busy => Self::Busy,
            NoFigures::OverMemoryBudget => Self::OverMemoryBudget,
        }
    }
}
