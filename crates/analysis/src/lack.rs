//! What a recording lacks for "No leaks" to be said of it.

use vramtrace_format::Bytes;

use crate::Site;

#[derive(Clone, Debug, PartialEq)]
pub enum Lack {
    /// A process that was joined allocated nothing from then on.
    Allocations,
    /// The program did not repeat its cycle often enough.
    Repetition,
    /// It did not after this site kept this much.
    RepetitionSince(Site, Bytes),
    /// NVML gave too few readings to rule out growth that no call shows.
    Readings { has_any: bool },
}

/// How a program that did not finish its work ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    ExitCode(i32),
    Signal(i32),
}
