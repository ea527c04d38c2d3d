//! The ways in which a recording can fall short of the run.

use vramtrace_format::{Bytes, Coverage, Holding, UnreadLines};

/// A recording without any is complete.
#[derive(Clone, Debug, PartialEq)]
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
    /// The recording joined a running process. Its figures are exact, and are of the blocks allocated since.
    Joined,
    /// The program could call this function without being seen.
    Unhooked { function: String },
    /// The program called a function that the simulator could not serve.
    Unserved { function: String },
    /// Blocks were freed whose allocation was not seen. The figures leave them out.
    UnmatchedFrees { count: u64 },
    /// Blocks went without a free being seen. They count until their address was reused.
    UnmatchedAllocations { count: u64 },
    /// Blocks were there before the first event. The figures have them, and what went earlier is unknown.
    StartsMidRun { count: u64, bytes: Bytes },
    /// The file has only the final state.
    NoTrace,
    /// The trace does not lead to the final state. These blocks come or go at the end.
    TraceDisagrees { count: u64 },
    /// Lines of a log made no sense, and were passed over.
    UnreadLines { count: u64, first: u64 },
    /// It was exported from a recording that had flaws.
    ExportedIncomplete,
    /// The recorder had no memory to follow these blocks, and the file cannot make up for it.
    BlocksLeftOut { count: u64 },
    /// The recorder had no memory for more stacks, so some calls have none.
    StacksLeftOut,
    /// The recorder kept fewer windows to save memory, and the events that had the detail are gone.
    HistoryCoarsened,
}

impl Flaw {
    pub(crate) fn of_coverage(coverage: &Coverage) -> impl Iterator<Item = Self> {
        let mut earlier = Holding::default();
        coverage.joined.iter().for_each(|heap| earlier += heap.earlier);
        let has_trace = coverage.joined.iter().any(|heap| heap.traced_calls > 0);
        let Holding { bytes, count } = earlier;
        let found = [
            (count > 0).then_some(if has_trace {
                Self::StartsMidRun { count, bytes }
            } else {
                Self::NoTrace
            }),
            (coverage.disputed_blocks > 0)
                .then_some(Self::TraceDisagrees { count: coverage.disputed_blocks }),
            coverage.unread_lines.map(|UnreadLines { count, first }| Self::UnreadLines { count, first }),
            coverage.was_incomplete.then_some(Self::ExportedIncomplete),
        ];
        found.into_iter().flatten()
    }

    /// Whether blocks may count for longer than they lived.
    pub fn may_overstate(&self) -> bool {
        matches!(self, Self::UnmatchedAllocations { .. } | Self::TraceDisagrees { .. })
    }

    /// Whether any number of calls may be missing, which makes the peak and the live bytes unknown.
    pub fn hides_calls(&self) -> bool {
        matches!(self, Self::StartedLate | Self::Unhooked { .. } | Self::BlocksLeftOut { .. })
    }
}
