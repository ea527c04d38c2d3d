//! Says where an allocator above the driver hides its blocks.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, PlaceSummary, Tag};

use crate::finding::{ClosedSlabs, Fact};
use crate::site_index::SiteIndex;
use crate::slabs::{self, Slab};
use crate::{CachingAllocator, HeapName, Held, Recording, Report};

pub fn hidden(
    recording: &Recording,
    report: &Report,
    held: &Held,
    place: &PlaceSummary,
    sites: &SiteIndex<'_>,
) -> Vec<Fact> {
    let mut closed = BTreeMap::<_, Bytes>::new();
    for stack in &place.stacks {
        if let Some(Slab::Closed(allocator)) = slabs::kind(recording, sites, place.place, stack) {
            *closed.entry(allocator).or_default() += stack.at_peak.bytes;
        }
    }
    let of_frameworks = closed.into_iter().map(|(allocator, bytes)| {
        let hook = if let CachingAllocator::Of(framework) = allocator {
            recording.catalog.hook(framework)
        } else {
            None
        };
        let (gained, problem) = (held.verdicts.closed_slabs_gained, hook.and_then(|hook| hook.problem));
        Fact::ClosedSlabs(ClosedSlabs { allocator, bytes, gained, problem })
    });

    let has_reported =
        |name: &str| report.heap_named(&HeapName::SubAllocator(Some(name.to_owned()))).is_some();
    let silent =
        held.peak_tags.iter().filter(|share| share.tag.key == Tag::SLAB && !has_reported(&share.tag.value));
    let of_program = silent
        .map(|share| Fact::SilentSubAllocator { name: share.tag.value.clone(), bytes: share.holding.bytes });
    of_frameworks.chain(of_program).collect()
}
