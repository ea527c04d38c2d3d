//! Who held the peak, and how much of it went again.

use vramtrace_format::{Bytes, PlaceSummary, Tag};

use crate::finding::{Fact, Peak};
use crate::{HeapReport, Held};

/// A peak is a spike if one part in this many of it goes again.
const SPIKE_DIVISOR: u64 = 4;

pub fn describe(memory: &HeapReport, held: &Held, place: &PlaceSummary) -> Option<Fact> {
    // What the program's lasting sites do not hold comes and goes with its work.
    let passing = held.peak_sites.iter().filter(|share| held.verdicts.of(&share.site).is_none());
    let passing: Vec<_> = passing.map(|share| (share, held.given_back(share))).collect();
    let spike: Bytes = passing.iter().map(|(_, gone)| *gone).sum();
    // A program that works only inside its slabs makes too few calls for them to have a verdict.
    let slabs = held.peak_tags.iter().filter(|share| share.tag.key == Tag::SLAB);
    let is_all_slabs =
        spike <= slabs.map(|share| share.holding.bytes).sum() && place.allocated.count == held.peak.count;
    let is_spike = spike.0 >= held.peak.bytes.0 / SPIKE_DIVISOR && place.freed.count > 0 && !is_all_slabs;
    let largest = passing.iter().rev().max_by_key(|(_, gone)| *gone).filter(|_| is_spike);
    Some(Fact::Peak(Box::new(Peak {
        bytes: held.peak.bytes,
        bounds: held.peak_bounds,
        seconds: (memory.allocations > 0 || memory.frees > 0).then_some(held.peak_seconds),
        managed: held.managed.as_ref().map_or(Bytes(0), |managed| managed.at_peak_bytes),
        largest_holder: held.peak_sites.first()?.into(),
        short_lived: largest.map(|(share, _)| (spike, share.site.clone())),
    })))
}
