//! Counts launches, copies and synchronisations. They are too many to be events.

use std::sync::atomic::{AtomicU64, Ordering};

use vramtrace_format::GpuWork;

const LANES_LOG2: u32 = 4;
/// The totals are noted 2 to this power times while a count doubles, so a note is never 2% behind.
const NOTES_PER_DOUBLING_LOG2: u32 = 6;

#[derive(Clone, Copy)]
pub enum WorkKind {
    Launch,
    GraphLaunch,
    Copy,
    Synchronisation,
}

/// Threads mostly count in different lanes, so that they do not pass a cache line between them.
#[derive(Default)]
pub struct WorkCounter([Lane; 1 << LANES_LOG2]);

#[derive(Default)]
#[repr(align(128))]
struct Lane([AtomicU64; 4]);

impl WorkCounter {
    /// True if the totals are due to be noted.
    #[inline]
    pub fn count(&self, kind: WorkKind) -> bool {
        // Each thread has a stack of its own, and its address is cheaper to get than the thread's ID.
        let megabyte = std::ptr::from_ref(&kind) as u64 >> 20;
        let lane = megabyte.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - LANES_LOG2);
        let count = self.0[lane as usize].0[kind as usize].fetch_add(1, Ordering::Relaxed) + 1;
        count.trailing_zeros() + NOTES_PER_DOUBLING_LOG2 >= count.ilog2()
    }

    pub fn totals(&self) -> GpuWork {
        let total = |kind: WorkKind| {
            self.0.iter().map(|lane| lane.0[kind as usize].load(Ordering::Relaxed)).sum::<u64>()
        };
        GpuWork {
            launches: total(WorkKind::Launch) + total(WorkKind::GraphLaunch),
            graph_launches: total(WorkKind::GraphLaunch),
            copies: total(WorkKind::Copy),
            synchronisations: total(WorkKind::Synchronisation),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_is_lost_and_few_are_noted() {
        let counter = WorkCounter::default();
        let notes = |kind| (0..1 << 16).filter(|_| counter.count(kind)).count();
        std::thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(|| notes(WorkKind::Launch)));
        });
        assert!((600..1400).contains(&notes(WorkKind::Copy)));
        assert_eq!(counter.totals(), GpuWork { launches: 3 << 16, copies: 1 << 16, ..GpuWork::default() });
    }
}
