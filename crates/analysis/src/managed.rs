//! A GPU's managed memory, which the driver moves between the card and the host.

use std::collections::BTreeSet;

use vramtrace_format::{Bytes, PlaceSummary};
use vramtrace_sites::SiteKey;

use crate::SiteShare;
use crate::site_index::SiteIndex;

/// The heap's own figures include all of this.
#[derive(Clone, Debug, PartialEq)]
pub struct ManagedReport {
    pub live_bytes: Bytes,
    pub peak_bytes: Bytes,
    /// Its share of the heap's peak, and the sites that held that.
    pub at_peak_bytes: Bytes,
    pub sites_at_peak: Vec<SiteShare>,
    /// The peak of the other blocks, which have to be on the card.
    pub peak_of_the_rest: Bytes,
    /// All that have allocated any.
    pub sites: BTreeSet<SiteKey>,
}

impl ManagedReport {
    /// `None` if the heap has had none, and for release 1's recordings, whose checkpoints lack these figures.
    pub(crate) fn new(place: &PlaceSummary, sites: &SiteIndex<'_>) -> Option<Self> {
        let managed = place
            .managed
            .as_ref()
            .filter(|_| !place.readings.latest.is_some_and(|latest| latest.sample.is_from_release_1()))?;
        let stacks = place.stacks.iter().filter(|stack| managed.stacks.contains(&stack.stack));
        Some(Self {
            live_bytes: managed.live,
            peak_bytes: managed.peak,
            at_peak_bytes: managed.at_peak,
            sites_at_peak: sites.shares(stacks.map(|stack| (stack.stack, stack.at_peak))),
            peak_of_the_rest: managed.peak_of_the_rest,
            sites: managed.stacks.iter().map(|stack| sites.of(*stack).0.key()).collect(),
        })
    }
}
