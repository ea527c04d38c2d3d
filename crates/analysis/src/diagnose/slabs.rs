//! Says where an allocator above the driver hides its blocks.

use vramtrace_format::{PlaceSummary, StackSummary, Tag};

use crate::finding::Fact;
use crate::site_index::SiteIndex;
use crate::{HeapName, Held, Recording, Report};

pub fn hidden(
    recording: &Recording,
    report: &Report,
    held: &Held,
    place: &PlaceSummary,
    sites: &SiteIndex<'_>,
) -> Vec<Fact> {
    let is_declared = |stack: &StackSummary| {
        stack
            .lifetimes
            .iter()
            .flat_map(|life| recording.summary.tags.of(life.tags))
            .any(|tag| tag.key == Tag::SLAB)
    };
    let holders = place.stacks.iter().filter(|stack| stack.at_peak.count > 0 && !is_declared(stack));
    let cached: Vec<_> = holders
        .filter_map(|stack| Some((sites.attribution.caching_allocator(stack.stack)?, stack.at_peak.bytes)))
        .collect();
    let of_framework = cached.first().map(|(allocator, _)| Fact::HiddenByFramework {
        allocator,
        bytes: cached.iter().map(|(_, bytes)| *bytes).sum(),
    });

    let has_reported =
        |name: &str| report.heap_named(&HeapName::SubAllocator(Some(name.to_owned()))).is_some();
    let silent =
        held.peak_tags.iter().filter(|share| share.tag.key == Tag::SLAB && !has_reported(&share.tag.value));
    let of_program = silent
        .map(|share| Fact::SilentSubAllocator { name: share.tag.value.clone(), bytes: share.holding.bytes });
    of_framework.into_iter().chain(of_program).collect()
}
