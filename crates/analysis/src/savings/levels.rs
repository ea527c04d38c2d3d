//! A heap's live bytes after each allocation and free, and what they would have been without some blocks.

use std::ops::Range;

use vramtrace_format::Bytes;

use super::spans::Span;
use crate::replay::{HeapLog, Position};

/// A tree of maxima. Its second half is the levels themselves.
pub struct Levels(Vec<Bytes>);

impl Levels {
    pub fn new(log: &HeapLog) -> Self {
        let mut tree = vec![Bytes(0); log.changes.len()];
        tree.extend(log.changes.iter().map(|change| change.level));
        (1..log.changes.len()).rev().for_each(|node| tree[node] = tree[2 * node].max(tree[2 * node + 1]));
        Self(tree)
    }

    pub fn highest(&self, changes: Range<Position>) -> Bytes {
        let (mut from, mut to, mut highest) =
            (changes.start + self.count(), changes.end + self.count(), Bytes(0));
        while from < to {
            highest = highest.max(self.0[from]).max(self.0[to - 1]);
            (from, to) = (from.div_ceil(2), to / 2);
        }
        highest
    }

    /// The peak of the same run, had no block been live during its span.
    pub fn peak_without<'a, 'b: 'a>(&self, spans: impl IntoIterator<Item = &'a Span<'b>>) -> Bytes {
        let (mut peak, mut from, mut absent) = (Bytes(0), 0, Bytes(0));
        for (to, next) in absences(spans).into_iter().chain([(self.count(), Bytes(0))]) {
            peak = peak.max(self.highest(from..to) - absent);
            (from, absent) = (to, next);
        }
        peak
    }

    fn count(&self) -> usize {
        self.0.len() / 2
    }
}

/// How much the spans add up to, from each position at which that changes.
pub fn absences<'a, 'b: 'a>(spans: impl IntoIterator<Item = &'a Span<'b>>) -> Vec<(Position, Bytes)> {
    let ends = |span: &Span<'_>| {
        let size = i128::from(span.life.size.0);
        [(span.changes.start, size), (span.changes.end, -size)]
    };
    let mut ends: Vec<_> = spans.into_iter().flat_map(ends).collect();
    ends.sort_unstable();
    let mut sum = 0;
    let total = |same: &[(Position, i128)]| {
        sum += same.iter().map(|(_, change)| change).sum::<i128>();
        (same[0].0, Bytes(sum.try_into().unwrap_or(u64::MAX)))
    };
    ends.chunk_by(|a, b| a.0 == b.0).map(total).collect()
}
