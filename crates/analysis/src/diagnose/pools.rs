//! Memory that a pool holds and cannot use.

use vramtrace_format::{Bytes, Nanos, PlaceSummary, PoolUse};

use crate::finding::Fact;
use crate::pools;
use crate::site_index::SiteIndex;

/// What a pool never needed is worth a finding from this size, if it is one part in this many of the pool.
const MIN_EXCESS: Bytes = Bytes(256 << 20);
const EXCESS_DIVISOR: u64 = 4;
/// Gaps count if they were there for this long, and into the last one part in this many of the run.
const MIN_GAP_TIME: Nanos = Nanos(50_000_000);
const SHUTDOWN_DIVISOR: u64 = 10;

pub fn unusable(place: &PlaceSummary, sites: &SiteIndex<'_>) -> Vec<Fact> {
    let Some(pools) = &place.pools else { return Vec::new() };
    [other_stream(pools, sites), gaps(place, pools, sites)].into_iter().flatten().collect()
}

/// The recording has no waits between streams. A pool that outgrew all that was ever live in it shows that
/// they were missing.
fn other_stream(pools: &PoolUse, sites: &SiteIndex<'_>) -> Option<Fact> {
    let in_gaps = pools.gaps.as_ref().map_or(Bytes(0), |lasting| lasting.gaps.bytes);
    let excess = pools.most_reserved - pools.most_live - in_gaps;
    let is_large = excess >= MIN_EXCESS && excess.0 >= pools.most_reserved.0 / EXCESS_DIVISOR;
    let frees = Box::new(pools::other_stream(pools, excess, sites).filter(|_| is_large)?);
    Some(Fact::FreesOnAnotherStream { frees, most_reserved: pools.most_reserved, most_live: pools.most_live })
}

fn gaps(place: &PlaceSummary, pools: &PoolUse, sites: &SiteIndex<'_>) -> Option<Fact> {
    let (lasting, end) = (pools.gaps.as_ref()?, place.readings.last_with_context?.time);
    let is_at_end = lasting.until >= end;
    let has_lasted = lasting.until - lasting.since >= MIN_GAP_TIME;
    let is_late = (end - lasting.until).0 <= end.0 / SHUTDOWN_DIVISOR;
    (has_lasted && is_late).then_some(Fact::FragmentedPool {
        idle: lasting.gaps.bytes,
        live: lasting.live,
        seconds: (!is_at_end).then(|| lasting.until.as_seconds()),
        pinner: pools::pinner(&lasting.gaps, sites)?,
    })
}
