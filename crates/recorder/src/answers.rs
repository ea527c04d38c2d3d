//! The types that `linked` takes and returns, on every platform.

use std::io;
use std::path::PathBuf;

use vramtrace_format::{Bytes, Device, Place};
use vramtrace_tally::Tally;

use crate::settings::BadSetting;

/// A mistake of the caller's that keeps a recording from starting.
#[derive(Debug)]
pub enum StartFailure {
    AlreadyRecording,
    CannotCreate { path: PathBuf, cause: io::Error },
    BadSetting(BadSetting),
}

/// Why the program cannot have its live figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoFigures {
    Off,
    StartedLate,
    /// The program uses a driver function that has no hook.
    MissesCalls,
    Stopped,
    /// The collector is waiting for a slow disk.
    Busy,
    /// Some blocks were not followed.
    OverMemoryBudget,
}

/// The state of the recording at one moment, including every call that has returned.
pub struct LiveFigures<'a> {
    pub tally: &'a Tally,
    /// The devices that the program has used.
    pub devices: Vec<&'a Device>,
    pub peaks_since_reset: Vec<(Place, Bytes)>,
}

/// Which allocations a measurement counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Those of the calling thread, and those in the measurement's step on any thread.
    Scope,
    Process,
}
