//! Memory that a pool holds and cannot use, or gives back only to take it again.

use vramtrace_format::{Bytes, Nanos, PlaceSummary, PoolUse, PoolWaits};

use crate::finding::Fact;
use crate::pools;
use crate::site_index::SiteIndex;

/// What a pool never needed is worth a finding from this size, if it is one part in this many of the pool.
const MIN_EXCESS: Bytes = Bytes(256 << 20);
const EXCESS_DIVISOR: u64 = 4;
/// Gaps count if they were there for this long, and into the last one part in this many of the run.
const MIN_GAP_TIME: Nanos = Nanos(50_000_000);
const SHUTDOWN_DIVISOR: u64 = 10;
/// A pool churns if it had this many falls to give back, at one wait in this many or more.
const MIN_FALLS: u64 = 8;
const WAITS_PER_FALL: u64 = 4;

pub fn unusable(place: &PlaceSummary, sites: &SiteIndex<'_>) -> Vec<Fact> {
    let Some(pools) = &place.pools else { return Vec::new() };
    [other_stream(pools, sites), gaps(place, pools, sites), churn(place, pools)]
        .into_iter()
        .flatten()
        .collect()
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

/// Each fall was from a level that the pool had climbed to since the wait before, so it also regrew each time.
fn churn(place: &PlaceSummary, pools: &PoolUse) -> Option<Fact> {
    let (PoolWaits { noted, after_falls, .. }, readings) = (pools.waits, &place.readings);
    let mut samples = readings.series.kept.iter().chain(&readings.latest).map(|reading| &reading.sample);
    let (threshold, high_water) = samples
        .rfind(|sample| sample.pool_threshold.is_some())
        .and_then(|sample| Some((sample.pool_threshold?, pools.most_reserved.max(pools.most_live))))?;
    let fall = Bytes(after_falls.bytes.0.checked_div(after_falls.count)?);
    let is_often = after_falls.count >= MIN_FALLS.max(noted / WAITS_PER_FALL);
    // Speed is beside the point in a run that died for lack of memory.
    (is_often && threshold + fall <= high_water && place.out_of_memory.unrecovered.is_none()).then_some(
        Fact::PoolChurn { waits: noted, after_falls: after_falls.count, fall, threshold, high_water },
    )
}
