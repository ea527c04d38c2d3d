//! Says that there are no leaks, if nothing that was found speaks against it.

use vramtrace_format::{Bytes, PlaceSummary};

use crate::finding::{CrossCheck, Fact, NoLeaks};
use crate::{Entry, Finding, FindingKind, HeapReport, Recording, Report, Verdict};

const NOTABLE_REMAINDER: Bytes = Bytes(8 << 20);
const MIN_READINGS: usize = 10;

pub fn conclude(recording: &Recording, report: &Report, so_far: &[Finding]) -> Option<Fact> {
    use FindingKind::{
        ClosedSlabs, FailedFrees, HostGrowth, Inconclusive, Leak, ObjectGrowth, UnexplainedGrowth,
    };
    let is_in_doubt = |finding: &Finding| {
        matches!(
            finding.kind(),
            Leak | UnexplainedGrowth | ObjectGrowth | HostGrowth | FailedFrees | Inconclusive | ClosedSlabs
        )
    };
    let used: Vec<_> =
        report.tensors().chain(&report.devices).filter(|device| device.allocations > 0).collect();
    // A trace that caught only a moment of the run has nothing to say of leaks.
    let is_glimpse = used.iter().all(|device| device.allocations < device.earlier_blocks);
    if is_glimpse || so_far.iter().any(is_in_doubt) {
        return None;
    }
    let held = || used.iter().flat_map(|device| &device.held);
    let total = |verdict| -> Bytes {
        let settled = held().flat_map(|held| &held.verdicts.settled);
        settled.filter(|site| site.verdict == verdict).map(|site| site.holding.bytes).sum()
    };
    let unexplained: Bytes =
        held().flat_map(|held| &held.end_ledger).map(|ledger| ledger.at_least(Entry::Unexplained)).sum();
    let cross_check = match recording.gpus().all(|(_, place)| can_cross_check(place)) {
        true if unexplained >= NOTABLE_REMAINDER => CrossCheck::Settled(unexplained),
        true => CrossCheck::NoGrowth,
        false if recording.coverage.sees_driver => CrossCheck::TooFewReadings,
        false => CrossCheck::NotCovered,
    };
    let slabs_among = |memory: &HeapReport| {
        memory.held.as_ref().map_or(0, |held| held.open_slabs.allocations.min(memory.allocations))
    };
    let one_off = total(Verdict::OneOff);
    Some(Fact::NoLeaks(NoLeaks {
        allocations: used
            .iter()
            .map(|device| device.allocations - slabs_among(device))
            .fold(0, u64::saturating_add),
        seconds: report.duration_seconds,
        one_off,
        plateau: total(Verdict::Plateau),
        may_hide_slabs: one_off.0 > 0 && report.sub_allocators.is_empty(),
        cross_check,
    }))
}

/// There are enough readings, and they go on into the last quarter of the program's work.
fn can_cross_check(place: &PlaceSummary) -> bool {
    let known: Vec<_> =
        place.readings.series.kept.iter().filter(|reading| reading.process.is_some()).collect();
    let busy_until = place.stacks.iter().map(|stack| stack.last_allocation.0).max().unwrap_or(0);
    known.len() >= MIN_READINGS && known.last().is_some_and(|last| last.time.0 >= busy_until - busy_until / 4)
}
