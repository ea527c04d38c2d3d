//! A heap's live bytes after each allocation and free, and what they would have been without some blocks.

use std::ops::Range;

use vramtrace_format::Bytes;

use super::spans::Span;
use crate::replay::{HeapLog, Position};

pub struct Levels<'a> {
    log: &'a HeapLog,
    /// A tree of maxima. Its second half has the level after each allocation, and zero for a free.
    tree: Vec<Bytes>,
}

/// An end of a span. Between two changes, the uses put them in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    position: Position,
    uses_before: usize,
    turn: Turn,
    size: Bytes,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Leaves,
    Returns,
    /// The recorded levels lose it too.
    IsFreed,
}

impl Edge {
    fn both(span: &Span<'_>) -> [Self; 2] {
        let edge = |position, uses_before, turn| Self { position, uses_before, turn, size: span.life.size };
        [
            edge(span.changes.start, span.leaves_after_uses, Turn::Leaves),
            match span.returns_after_uses {
                Some(uses) => edge(span.changes.end + 1, uses, Turn::Returns),
                None => edge(span.changes.end, usize::MAX, Turn::IsFreed),
            },
        ]
    }
}

impl<'l> Levels<'l> {
    pub fn new(log: &'l HeapLog) -> Self {
        let mut tree = vec![Bytes(0); 2 * log.changes.len()];
        log.lives.iter().for_each(|life| tree[log.changes.len() + life.born()] = log.allocation(life).level);
        (1..log.changes.len()).rev().for_each(|node| tree[node] = tree[2 * node].max(tree[2 * node + 1]));
        Self { log, tree }
    }

    /// After any allocation among them.
    pub fn highest(&self, changes: Range<Position>) -> Bytes {
        let (mut from, mut to, mut highest) =
            (changes.start + self.count(), changes.end + self.count(), Bytes(0));
        while from < to {
            highest = highest.max(self.tree[from]).max(self.tree[to - 1]);
            (from, to) = (from.div_ceil(2), to / 2);
        }
        highest
    }

    /// The peak of the same run, had no block been live during its span.
    pub fn peak_without<'a, 'b: 'a>(&self, spans: impl IntoIterator<Item = &'a Span<'b>>) -> Bytes {
        let mut edges: Vec<_> = spans.into_iter().flat_map(Edge::both).collect();
        edges.sort_unstable();
        let (mut peak, mut from, mut absent) = (Bytes(0), 0, Bytes(0));
        for Edge { position, turn, size, .. } in edges {
            peak = peak.max(self.highest(from..position) - absent);
            (from, absent) = (position, if turn == Turn::Leaves { absent + size } else { absent - size });
            if turn == Turn::Returns {
                peak = peak.max(self.log.changes[position - 1].level - absent);
            }
        }
        peak.max(self.highest(from..self.count()))
    }

    fn count(&self) -> usize {
        self.log.changes.len()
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
