//! Why a part of the self-test gave no answer. The reason goes into the result, and the test goes on.

use std::time::Duration;

use vramtrace_analysis::NothingIntact;
use vramtrace_store::read::ReadError;

use crate::driver::Failure;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Driver(#[from] Failure),
    #[error(transparent)]
    Nvml(#[from] vramtrace_device::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// This machine lacks what a probe would look at.
    #[error("{0}")]
    NotObservable(&'static str),
    #[error("a graph capture fails even with no query beside it: {0}")]
    CaptureFailsAlone(Failure),
    #[error("a thread panicked")]
    ThreadPanicked,
    #[error("an IPC handle has 8 words")]
    BadHandle,
    #[error("the workload was still running after {0:?}")]
    TimedOut(Duration),
    #[error("an earlier probe crashed or ran out of time")]
    NotReached,
    #[error("the workload crashed")]
    Crashed,
    #[error("the workload failed as it exited")]
    FailedAtExit,
    /// One of the others, as the workload's process printed it.
    #[error("{0}")]
    InWorkload(String),
    #[error("{0}")]
    CannotRecord(String),
    #[error("{0}")]
    CannotAttach(String),
    #[error("cannot read the recording: {0}")]
    Unreadable(#[from] ReadError),
    #[error("cannot read the recording: {0}")]
    NoRecording(#[from] NothingIntact),
    #[error("no allocation was recorded")]
    NothingRecorded,
    #[error("the recording is incomplete: {0}")]
    Incomplete(String),
}
