//! The ways in which a recording can fall short of the run.

use serde::Serialize;
use vramtrace_format::Bytes;

/// A recording without any is complete.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Flaw {
    /// There is no end mark. The figures are exact up to the last event that was saved.
    CutShort,
    /// Part of the file failed its checksums and was passed over.
    Damaged { bytes: Bytes },
    /// Events are missing, but a later checkpoint restored every figure.
    EventsBridged { count: u64 },
    /// Events are missing and no checkpoint follows, so the figures stop before them.
    EventsAfterGapIgnored,
    /// Another recording follows in the same file, and was not read.
    SecondRecordingIgnored,
    /// CUDA was in use before the recording began.
    StartedLate,
    /// The program could call this function without being seen.
    Unhooked { function: String },
    /// The program called a function that the simulator could not serve.
    Unserved { function: String },
    /// Blocks were freed whose allocation was not seen. The figures leave them out.
    UnmatchedFrees { count: u64 },
    /// Blocks went without a free being seen. They count until their address was reused.
    UnmatchedAllocations { count: u64 },
}

impl Flaw {
    /// Whether any number of calls may be missing, which makes the peak and the live bytes unknown.
    pub fn hides_calls(&self) -> bool {
        matches!(self, Self::StartedLate | Self::Unhooked { .. })
    }
}
