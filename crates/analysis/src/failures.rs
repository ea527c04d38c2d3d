//! The calls that failed, by site and error.

use std::collections::BTreeMap;

use vramtrace_format::{Api, Bytes, Failures, PlaceSummary};

use crate::site_index::SiteIndex;
use crate::{Catalog, CudaError, Site, StackLine};

/// The calls that failed at one site with one error.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedCalls {
    pub site: Site,
    pub call: &'static str,
    pub error: CudaError,
    pub count: u64,
    pub first_seconds: f64,
    /// The name and ID of the thread of the first.
    pub thread: Option<String>,
    /// These are `None` for frees of blocks that are not known.
    pub first_bytes: Option<Bytes>,
    pub largest_bytes: Option<Bytes>,
    pub total_bytes: Option<Bytes>,
    pub steps: Vec<String>,
    pub stack: Vec<StackLine>,
}

/// Splits a heap's failed allocations into probes and the rest. A probe asks for a kind of handle that the
/// driver declines, and the program then goes on without it.
pub fn probes_and_failures(place: &PlaceSummary) -> (Vec<Failures>, Vec<Failures>) {
    place.failed_allocations.iter().cloned().partition(|Failures { first, .. }| {
        first.api == Api::MemCreate
            && [CudaError::NOT_PERMITTED, CudaError::NOT_SUPPORTED].contains(&CudaError(first.result))
            && place.stacks.iter().any(|stack| stack.last_allocation > first.time)
    })
}

/// Earliest first.
pub fn by_site(groups: &[Failures], catalog: &Catalog, sites: &SiteIndex<'_>) -> Vec<FailedCalls> {
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_key(|group| group.first.time);
    let known = |bytes: Bytes| Some(bytes).filter(|bytes| bytes.0 > 0);
    let (mut merged, mut positions) = (Vec::new(), BTreeMap::new());
    for Failures { first, count, largest, total } in groups {
        let (site, steps) = sites.of(first.stack);
        let position = *positions.entry((site.key(), first.result)).or_insert_with(|| {
            merged.push(FailedCalls {
                site,
                call: first.api.name(),
                error: CudaError(first.result),
                count: 0,
                first_seconds: first.time.as_seconds(),
                thread: catalog.thread_name(first.thread).map(|name| format!("{name} ({})", first.thread.0)),
                first_bytes: known(first.size),
                largest_bytes: None,
                total_bytes: None,
                steps,
                stack: sites.attribution.stack_lines(first.stack),
            });
            merged.len() - 1
        });
        let failed: &mut FailedCalls = &mut merged[position];
        failed.count = failed.count.saturating_add(*count);
        failed.largest_bytes = failed.largest_bytes.max(known(*largest));
        failed.total_bytes = known(failed.total_bytes.unwrap_or_default() + *total);
    }
    merged
}
