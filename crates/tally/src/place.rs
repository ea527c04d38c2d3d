//! The figures of one device, or of pinned host memory.

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{
    Call, CallResult, Failures, Holding, Nanos, Place, PlaceSummary, StackId, StackSummary,
};

use crate::history;

pub struct PlaceTally {
    /// The lists in here stay empty: the maps below hold their contents.
    totals: PlaceSummary,
    /// Counts the new peaks, so that a stack can tell whether it missed one.
    peak_number: u64,
    stacks: HashMap<StackId, StackTally>,
    failed_allocations: FailureTally,
    failed_frees: FailureTally,
}

/// A stack's share of the peak is brought up to date only when the stack is next touched. If it
/// has not been touched since the latest peak, its share is what it holds now.
struct StackTally {
    figures: StackSummary,
    peak_number: u64,
}

impl StackTally {
    fn share_of(&self, peak_number: u64) -> Holding {
        if self.peak_number == peak_number { self.figures.at_peak } else { self.figures.live }
    }
}

impl PlaceTally {
    pub fn new(place: Place) -> Self {
        Self::restore(PlaceSummary { place, ..PlaceSummary::default() })
    }

    pub fn restore(mut totals: PlaceSummary) -> Self {
        let stacks = std::mem::take(&mut totals.stacks).into_iter();
        Self {
            peak_number: 0,
            stacks: stacks.map(|figures| (figures.stack, StackTally { figures, peak_number: 0 })).collect(),
            failed_allocations: FailureTally::restore(std::mem::take(&mut totals.failed_allocations)),
            failed_frees: FailureTally::restore(std::mem::take(&mut totals.failed_frees)),
            totals,
        }
    }

    pub fn place(&self) -> Place {
        self.totals.place
    }

    pub fn entries(&self) -> usize {
        self.stacks.len() + self.totals.history.buckets.len()
    }

    pub fn allocate(&mut self, call: &Call, time: Nanos) {
        let block = Holding::block(call.size);
        let stack = self.touch(call.stack);
        stack.allocated += block;
        stack.live += block;
        let totals = &mut self.totals;
        totals.allocated += block;
        totals.live += block;
        if totals.live.bytes > totals.peak.bytes {
            totals.peak = totals.live;
            totals.peak_time = time;
            self.peak_number += 1;
        }
        history::record(&mut totals.history, time, totals.live.bytes);
    }

    pub fn free(&mut self, allocation: &Call, time: Nanos) {
        self.totals.freed += Holding::block(allocation.size);
        self.release(allocation, time);
    }

    /// Ends a block that must have gone, since its address was handed out again.
    pub fn retire_unmatched(&mut self, allocation: &Call, time: Nanos) {
        self.totals.unmatched_allocations = self.totals.unmatched_allocations.saturating_add(1);
        self.release(allocation, time);
    }

    pub fn count_unmatched_free(&mut self) {
        self.totals.unmatched_frees = self.totals.unmatched_frees.saturating_add(1);
    }

    pub fn fail_allocation(&mut self, call: &Call) {
        self.failed_allocations.add(call);
    }

    pub fn fail_free(&mut self, call: &Call) {
        self.failed_frees.add(call);
    }

    pub fn summary(&self) -> PlaceSummary {
        let mut stacks: Vec<_> = self
            .stacks
            .values()
            .map(|stack| StackSummary { at_peak: stack.share_of(self.peak_number), ..stack.figures.clone() })
            .collect();
        stacks.sort_by_key(|figures| figures.stack);
        PlaceSummary {
            stacks,
            failed_allocations: self.failed_allocations.list(),
            failed_frees: self.failed_frees.list(),
            ..self.totals.clone()
        }
    }

    fn release(&mut self, allocation: &Call, time: Nanos) {
        let block = Holding::block(allocation.size);
        self.touch(allocation.stack).live -= block;
        self.totals.live -= block;
        history::record(&mut self.totals.history, time, self.totals.live.bytes);
    }

    /// A stack's figures, ready for its live bytes to change.
    fn touch(&mut self, stack: StackId) -> &mut StackSummary {
        let peak_number = self.peak_number;
        let tally = self.stacks.entry(stack).or_insert_with(|| StackTally {
            figures: StackSummary { stack, ..StackSummary::default() },
            peak_number,
        });
        tally.figures.at_peak = tally.share_of(peak_number);
        tally.peak_number = peak_number;
        &mut tally.figures
    }
}

struct FailureTally(BTreeMap<(StackId, CallResult), Failures>);

impl FailureTally {
    fn restore(list: Vec<Failures>) -> Self {
        Self(list.into_iter().map(|group| ((group.first.stack, group.first.result), group)).collect())
    }

    fn add(&mut self, call: &Call) {
        let first = || Failures { first: *call, ..Failures::default() };
        let group = self.0.entry((call.stack, call.result)).or_insert_with(first);
        group.count = group.count.saturating_add(1);
        group.largest = group.largest.max(call.size);
    }

    fn list(&self) -> Vec<Failures> {
        self.0.values().cloned().collect()
    }
}
