//! A heap's pictures in few numbers, for a page that has no events to go back to.

use std::cmp::Reverse;
use std::sync::Arc;

use vramtrace_format::{Bytes, Nanos, Place};

use super::{Band, CallTree, Exploration, Focus, Grouping, Lens, Slice, Stacking};
use crate::Ledger;

pub struct Digest {
    pub bands: Vec<Band>,
    /// Each has the fullest moment of an equal share of the run.
    pub columns: Vec<Option<Slice>>,
    /// For each column, whether its moment lies outside it, so that it only bounds what was held.
    pub are_bounds: Vec<bool>,
    pub ledgers: Vec<Ledger>,
    /// At the peak: all of it, and the part above the steady level.
    pub flames: [Flame; 2],
}

pub struct Flame {
    pub tree: CallTree,
    /// Smaller calls are too many to show.
    pub least: Bytes,
    /// How many of just that size there is room for.
    pub ties: usize,
}

impl Digest {
    /// `None` if what the heap held is unknown.
    pub fn new(exploration: &Arc<Exploration>, place: Place, columns: usize, calls: usize) -> Option<Self> {
        let (duration, stacking) = (
            exploration.recording.duration,
            Stacking::new(exploration.clone(), place, &Grouping::Site, Lens::Everything, None),
        );
        let edge = |index: usize| Nanos((u128::from(duration.0) * index as u128 / columns as u128) as u64);
        let flame = |lens| {
            let tree = exploration.call_tree(&exploration.holders(place, Focus::Peak, lens)?, false);
            let mut sizes: Vec<_> = tree.0.iter().map(|node| Reverse(node.holding.bytes)).collect();
            let least = if sizes.len() > calls { sizes.select_nth_unstable(calls).1.0 } else { Bytes(0) };
            Some(Flame { ties: calls - sizes.iter().filter(|size| size.0 > least).count(), tree, least })
        };
        let ledgers = exploration.ledgers(place, Nanos(0), duration);
        let edges = Vec::from_iter((0..=columns).map(edge));
        let slices = stacking.slices(&edges);
        let is_bound = |(slice, span): (&Option<Slice>, &[Nanos])| {
            slice.and_then(|slice| slice.time).is_some_and(|time| time < span[0] || time > span[1])
        };
        Some(Self {
            are_bounds: slices.iter().zip(edges.windows(2)).map(is_bound).collect(),
            flames: [flame(Lens::Everything)?, flame(Lens::AboveSteady)?],
            columns: slices,
            bands: stacking.bands,
            ledgers: ledgers.iter().step_by(ledgers.len() / columns + 1).cloned().collect(),
        })
    }
}
