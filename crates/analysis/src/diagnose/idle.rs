//! Memory that is freed, and still taken from the card.

use vramtrace_format::{Bytes, Nanos, ObjectKind, PlaceSummary, Reading};
use vramtrace_tally::reserved;

use crate::finding::Fact;
use crate::{Entry, HeapReport, Held, Ledger, Report, SiteShare, Verdict};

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
pub fn in_driver(report: &Report, memory: &HeapReport, held: &Held, place: &PlaceSummary) -> Vec<Fact> {
    let all = place.readings.series.kept.iter().chain(&place.readings.last_with_context);
    let readings: Vec<_> = all.filter(|reading| reading.sample.contexts > 0).collect();
    // Both have to show it, so that shutdown alone is no finding.
    let Some((last, earlier)) = readings.last().and_then(|last| {
        Some((*last, *readings.iter().rfind(|reading| last.time - reading.time >= MIN_IDLE_TIME)?))
    }) else {
        return Vec::new();
    };
    let taken = |reading: &Reading| reserved(&reading.backing, &reading.sample);
    let lasting = |entry| {
        let is_so = |reading| is_large(Ledger::new(reading).at_least(entry), taken(reading));
        let ledger = (is_so(last) && is_so(earlier)).then(|| Ledger::new(earlier))?;
        Some((ledger.at_least(entry), ledger.at_least(Entry::LiveAllocations)))
    };
    let pool = lasting(Entry::PoolIdle).map(|(idle, live)| Fact::IdlePool {
        idle,
        live,
        grown_by: largest_gone(held).map(Into::into),
    });
    let graphs = lasting(Entry::GraphMemory).map(|(idle, live)| {
        let objects = report.objects.iter().find(|objects| objects.kind == ObjectKind::GraphExecutable);
        let executables =
            objects.and_then(|objects| Some((objects.peak, objects.peak_sites.first()?.site.clone())));
        Fact::IdleGraphMemory { idle, live, executables }
    });
    // After an unload, what nvidia-smi still shows is often the context alone.
    let is_bare = memory.allocations > 0 && taken(last) == Bytes(0) && taken(earlier) == Bytes(0);
    let context = last.contexts.filter(|_| is_bare).map(|bytes| Fact::ContextRemains { bytes });
    [pool, graphs, context].into_iter().flatten().collect()
}

fn is_large(idle: Bytes, reserved: Bytes) -> bool {
    idle >= MIN_IDLE && idle.0 >= reserved.0 / IDLE_DIVISOR
}

/// The holder at the peak that gave most back. Weights that went only at shutdown come last.
fn largest_gone(held: &Held) -> Option<&SiteShare> {
    let has_settled = |share: &SiteShare| held.verdicts.of(&share.site) > Some(Verdict::Inconclusive);
    let given_back = held.peak_sites.iter().map(|share| (share, held.given_back(share)));
    given_back
        .filter(|(_, bytes)| bytes.0 > 0)
        .max_by_key(|(share, bytes)| (!has_settled(share) && *bytes >= MIN_IDLE, *bytes))
        .map(|(share, _)| share)
}
