//! Compares the peaks of two recordings' steps, which the weights would hide in the peak of the whole.

use vramtrace_format::Bytes;

use super::difference;
use crate::{HeapName, HeapReport, Report, StepReport};

/// The steps of one name in one heap.
#[derive(Clone, Debug, PartialEq)]
pub struct StepChange {
    pub heap: HeapName,
    pub name: String,
    /// In the first recording and in the second. `None` for one that has no such step.
    pub sides: [Option<StepPeaks>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepPeaks {
    pub count: u64,
    pub highest: Bytes,
    pub mean: Bytes,
}

impl StepChange {
    /// Of the highest peak.
    pub fn change_bytes(&self) -> Option<i64> {
        Some(difference(self.sides[0]?.highest, self.sides[1]?.highest))
    }
}

/// In the order of the second recording's steps. A heap that is mostly slabs is left to its tensors.
pub fn of_steps(reports: [&Report; 2]) -> Vec<StepChange> {
    let mut changes = Vec::<StepChange>::new();
    for side in [1, 0] {
        for (memory, step) in steps(reports[side]) {
            let is_same = |change: &StepChange| {
                change.name == step.name && is_like(&change.heap, &memory.heap.name, reports)
            };
            let index = changes.iter().position(is_same).unwrap_or_else(|| {
                changes.push(StepChange {
                    heap: memory.heap.name.clone(),
                    name: step.name.clone(),
                    sides: [None; 2],
                });
                changes.len() - 1
            });
            changes[index].sides[side] =
                Some(StepPeaks { count: step.count, highest: step.peak_bytes, mean: step.mean_peak_bytes });
        }
    }
    changes
}

pub(crate) fn steps(report: &Report) -> impl Iterator<Item = (&HeapReport, &StepReport)> {
    let heaps = report.gpus().map(|gpu| report.leading(gpu)).chain(report.programs_sub_allocators());
    heaps.flat_map(|memory| memory.held.iter().flat_map(|held| &held.steps).map(move |step| (memory, step)))
}

/// A job with one GPU may be given another one next time.
fn is_like(a: &HeapName, b: &HeapName, reports: [&Report; 2]) -> bool {
    let is_same_kind = matches!(
        (a, b),
        (HeapName::Gpu(_), HeapName::Gpu(_)) | (HeapName::Tensors(..), HeapName::Tensors(..))
    );
    a == b || is_same_kind && reports.iter().all(|report| report.gpus().count() == 1)
}
