//! What is known of the blocks that a process had before a recording joined it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Holding, Nanos, Series};

/// Such a block is seen only when it is freed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EarlierFrees {
    /// The totals after each.
    pub totals: Series<EarlierTotals>,
    /// The most that the recorded blocks had outweighed them by, as of the latest.
    pub peak_rise: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EarlierTotals {
    pub time: Nanos,
    pub freed: Holding,
    /// How many of those had a size that is not known.
    pub unsized_blocks: u64,
}

impl EarlierFrees {
    pub fn all(&self) -> EarlierTotals {
        self.totals.last.unwrap_or_default()
    }

    /// No more than had gone by `time`.
    pub fn before(&self, time: Nanos) -> EarlierTotals {
        self.known().rfind(|totals| totals.time < time).unwrap_or_default()
    }

    /// No less than went during `period`.
    pub fn during(&self, period: Range<Nanos>) -> EarlierTotals {
        let before = self.before(period.start);
        let mut after = self.known().find(|totals| totals.time >= period.end).unwrap_or(self.all());
        after.freed -= before.freed;
        after.unsized_blocks = after.unsized_blocks.saturating_sub(before.unsized_blocks);
        after
    }

    /// How far the heap has been above its level at the start, given the `peak` of the recorded blocks so far.
    /// While that peak stands, a free of an earlier block can only lower the level.
    pub fn rise_given(&self, peak: Bytes) -> Bytes {
        self.peak_rise.max(peak - self.all().freed.bytes)
    }

    fn known(&self) -> impl DoubleEndedIterator<Item = EarlierTotals> {
        self.totals.with_last().copied()
    }
}
