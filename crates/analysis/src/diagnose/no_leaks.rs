//! Says that there are no leaks, if nothing that was found speaks against it and the run could have shown one.

use vramtrace_format::Bytes;

use super::evidence::{self, NOTABLE_REMAINDER};
use crate::finding::{CrossCheck, Fact, NoLeaks};
use crate::{Entry, Finding, FindingKind, HeapReport, Lack, Recording, Report, Verdict};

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
    if so_far.iter().any(is_in_doubt) {
        return None;
    } else if is_glimpse {
        return recording.is_joined().then_some(Fact::Unproven(Lack::Allocations));
    }
    if let Some(lack) = evidence::lacks(recording, report).into_iter().next() {
        return Some(Fact::Unproven(lack));
    }
    let held = || used.iter().flat_map(|device| &device.held);
    let total = |verdict| -> Bytes {
        let settled = held().flat_map(|held| &held.verdicts.settled);
        settled.filter(|site| site.verdict == verdict).map(|site| site.holding.bytes).sum()
    };
    let unexplained: Bytes =
        held().flat_map(|held| &held.end_ledger).map(|ledger| ledger.at_least(Entry::Unexplained)).sum();
    let cross_check = match recording.coverage.sees_driver {
        true if unexplained >= NOTABLE_REMAINDER => CrossCheck::Settled(unexplained),
        true => CrossCheck::NoGrowth,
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
        launches: recording.summary.work.gpu.launches,
        seconds: report.duration_seconds,
        one_off,
        plateau: total(Verdict::Plateau),
        may_hide_slabs: one_off.0 > 0 && report.sub_allocators.is_empty(),
        has_earlier_memory: recording.is_joined(),
        cross_check,
    }))
}
