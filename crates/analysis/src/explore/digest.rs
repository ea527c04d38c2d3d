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
    pub ledgers: Vec<Ledger>,
    /// At the peak: all of it, and the part above the steady level.
    pub flames: [Flame; 2],
}

pub struct Flame {
    pub tree: CallTree,
    /// Smaller calls are too many to show.
    pub least: Bytes,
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
            let least =
                if sizes.len() > calls { sizes.select_nth_unstable(calls).1.0 + Bytes(1) } else { Bytes(0) };
            Some(Flame { tree, least })
        };
        let ledgers = exploration.ledgers(place, Nanos(0), duration);
        Some(Self {
            flames: [flame(Lens::Everything)?, flame(Lens::AboveSteady)?],
            columns: stacking.slices(&Vec::from_iter((0..=columns).map(edge))),
            bands: stacking.bands,
            ledgers: ledgers.iter().step_by(ledgers.len() / columns + 1).cloned().collect(),
        })
    }
}
