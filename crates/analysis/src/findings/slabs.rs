//! Says where an allocator above the driver hides its blocks.

use vramtrace_format::{Bytes, PlaceSummary, StackSummary, Tag};
use vramtrace_text::words::bytes;

use super::{Finding, FindingKind, name};
use crate::site_index::SiteIndex;
use crate::{MemoryReport, Recording, Report};

pub fn of_device(
    report: &Report,
    memory: &MemoryReport,
    place: &PlaceSummary,
    recording: &Recording,
    sites: &SiteIndex<'_>,
) -> Vec<Finding> {
    let finding = |size: Bytes, why: String| {
        let text =
            format!("Only slabs are visible for {} of the peak on {}: {why}.", bytes(size), name(memory));
        Finding::new(FindingKind::OnlySlabsVisible, text)
    };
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
    let of_framework = cached.first().map(|(owner, _)| {
        let why = format!("{owner} keeps them as a cache and hands out parts of them itself");
        finding(cached.iter().map(|(_, bytes)| *bytes).sum(), why).next(
            "Dropping a tensor will not free a slab. That allocator's own statistics tell what is in use.",
        )
    });

    let has_reported =
        |owner: &str| report.sub_allocators.iter().any(|inner| inner.name.as_deref() == Some(owner));
    let silent = memory
        .held
        .iter()
        .flat_map(|held| &held.peak_tags)
        .filter(|share| share.tag.key == Tag::SLAB && !has_reported(&share.tag.value));
    let of_program = silent.map(|share| {
        finding(share.holding.bytes, format!("the sub-allocator {} reported no block", share.tag.value))
            .next("Call SubAllocator::allocated and SubAllocator::freed for its blocks.")
    });
    of_framework.into_iter().chain(of_program).collect()
}
