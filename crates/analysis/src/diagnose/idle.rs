//! Memory that is freed, and still taken from the card.

use vramtrace_format::{Bytes, Holding, Nanos, ObjectKind, PlaceSummary, Reading};
use vramtrace_tally::reserved;

use crate::finding::{Fact, Holder};
use crate::site_index::SiteIndex;
use crate::{Entry, HeapReport, Held, Ledger, Report, SiteShare};

/// Idle memory is worth a finding from this size, if it is one part in this many of what is reserved,
/// and has been so for this long.
const MIN_IDLE: Bytes = Bytes(64 << 20);
const IDLE_DIVISOR: u64 = 4;
const MIN_IDLE_TIME: Nanos = Nanos(50_000_000);

/// A program's tensors are gone by the time that it has exited, so a recording of it is judged at their peak.
pub fn in_cache(memory: &HeapReport) -> Option<Fact> {
    let (cache, is_at_peak) = (memory.cache_at_peak.or(memory.cache)?, memory.cache_at_peak.is_some());
    is_large(cache.idle_bytes(), cache.reserved_bytes).then_some(Fact::IdleCache { cache, is_at_peak })
}

/// In pools, in graph memory, and in the context itself.
pub fn in_driver(
    report: &Report,
    memory: &HeapReport,
    held: &Held,
    place: &PlaceSummary,
    sites: &SiteIndex<'_>,
) -> Vec<Fact> {
    let all = place.readings.series.kept.iter().chain(&place.readings.last_with_context);
    let readings: Vec<_> = all.filter(|reading| reading.sample.contexts > 0).collect();
    // Both have to show it, so that shutdown alone is no finding. The figures are the last one's, as in the ledger.
    let Some((last, earlier)) = readings.last().and_then(|last| {
        Some((
            *last,
            *readings
                .iter()
                .rfind(|reading| last.time - last.sample.waited - reading.time >= MIN_IDLE_TIME)?,
        ))
    }) else {
        return Vec::new();
    };
    let taken = |reading: &Reading| reserved(&reading.backing, &reading.sample);
    let lasting = |entry| {
        let is_so = |reading| is_large(Ledger::new(reading).at_least(entry), taken(reading));
        let ledger = (is_so(last) && is_so(earlier)).then(|| Ledger::new(last))?;
        Some((ledger.at_least(entry), ledger.at_least(Entry::LiveAllocations) + last.earlier_in_pools()))
    };
    let pool = lasting(Entry::PoolIdle).map(|(idle, live)| Fact::IdlePool {
        idle,
        live,
        grown_by: grower(held, place, Ledger::new(earlier).at_least(Entry::PoolIdle), sites),
    });
    let graphs = lasting(Entry::GraphMemory).map(|(idle, live)| {
        let objects = report.objects.iter().find(|objects| objects.kind == ObjectKind::GraphExecutable);
        let executables =
            objects.and_then(|objects| Some((objects.peak, objects.peak_sites.first()?.site.clone())));
        Fact::IdleGraphMemory { idle, live, executables }
    });
    // After an unload, what nvidia-smi still shows is often the context alone.
    let is_bare = memory.allocations > 0
        && !last.sample.is_joined()
        && taken(last) == Bytes(0)
        && taken(earlier) == Bytes(0);
    let context = last.contexts.filter(|_| is_bare).map(|bytes| Fact::ContextRemains { bytes });
    [pool, graphs, context].into_iter().flatten().collect()
}

fn is_large(idle: Bytes, reserved: Bytes) -> bool {
    idle >= MIN_IDLE && idle.0 >= reserved.0 / IDLE_DIVISOR
}

/// The line with most at the peak that it did not keep, if that accounts for much of `idle`. Weights are
/// given back too, but only at shutdown.
fn grower(held: &Held, place: &PlaceSummary, idle: Bytes, sites: &SiteIndex<'_>) -> Option<Holder> {
    let repeating = place.stacks.iter().filter(|stack| stack.allocated.count / 2 > stack.at_peak.count);
    let repeating = sites.shares(repeating.map(|stack| (stack.stack, stack.at_peak)));
    let passing = |share: &SiteShare| {
        let settled = held.verdicts.settled.iter().map(|settled| (&settled.site, settled.holding.bytes));
        let lasting = settled.chain(held.verdicts.leaks.iter().map(|leak| (&leak.site, leak.bytes)));
        let kept: Bytes =
            lasting.filter(|(site, _)| site.key() == share.site.key()).map(|(_, bytes)| bytes).sum();
        held.given_back(share).min(share.holding.bytes - kept)
    };
    let largest = |shares: &[SiteShare], gone: &dyn Fn(&SiteShare) -> Bytes| {
        let share = shares.iter().max_by_key(|share| gone(share))?;
        let holding = Holding { bytes: gone(share), ..share.holding };
        (holding.bytes.0 >= idle.0 / IDLE_DIVISOR).then(|| Holder { site: share.site.clone(), holding })
    };
    largest(&repeating, &|share| held.given_back(share)).or_else(|| largest(&held.peak_sites, &passing))
}
