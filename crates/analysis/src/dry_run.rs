//! Whether a program that ran on a simulated card would fit the real one.

use vramtrace_estimate::{Card, Verdict};
use vramtrace_format::Bytes;

use crate::{HeapReport, OutOfMemoryReport, Report};

/// Each `peak` is in requested bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DryRun<'a> {
    PeakUnknown,
    RanOut(&'a OutOfMemoryReport),
    /// The program did not run to a clean end, so it may need more.
    Unfinished {
        peak: Bytes,
    },
    Recovered {
        shortage: &'a OutOfMemoryReport,
        peak: Bytes,
    },
    Finished {
        verdict: Verdict,
        peak: Bytes,
    },
}

impl<'a> DryRun<'a> {
    pub fn new(card: Card, gpu: &'a HeapReport, report: &'a Report, has_succeeded: bool) -> Self {
        let (Some(held), Some(peak)) = (&gpu.held, gpu.needed_bytes()) else { return Self::PeakUnknown };
        let of_tensors = report.tensors_in(gpu).find_map(HeapReport::fatal_shortage);
        match (of_tensors.or(gpu.fatal_shortage()), gpu.out_of_memory.first()) {
            (Some(shortage), _) => Self::RanOut(shortage),
            _ if !has_succeeded || !report.complete => Self::Unfinished { peak },
            (_, Some(shortage)) => Self::Recovered { shortage, peak },
            _ => {
                let taken = held.peak_reserved.unwrap_or_default().max(peak);
                Self::Finished { verdict: card.judge(peak..=taken, None), peak }
            }
        }
    }
}
