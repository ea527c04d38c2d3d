//! Findings about calls that failed.

use vramtrace_format::{CallResult, ObjectKind, PlaceSummary};

use crate::finding::{Fact, OutOfMemory};
use crate::{
    Cause, CudaError, Culprit, FailedCalls, HeapReport, Ledger, ObjectReport, OutOfMemoryReport, Owner,
    Report,
};

pub fn of_heap(whole: &Report, memory: &HeapReport, place: &PlaceSummary) -> Vec<Fact> {
    // A paged cache turns requests away whenever it is busy.
    let is_notable =
        |report: &&OutOfMemoryReport| memory.heap.owner != Owner::Program || report.cause == Cause::Leak;
    // When the driver refuses a slab and the framework then refuses a tensor, the second says more.
    let is_told_by_tensors = |report: &OutOfMemoryReport| {
        let mut of_tensors = whole.tensors_in(memory).flat_map(|tensors| &tensors.out_of_memory);
        of_tensors.any(|own| own.recovered == report.recovered)
    };
    // A program that retries gets past the first refusals, and then past none.
    let is_one_trouble = matches!(&*memory.out_of_memory, [first, last] if has_same_cause(first, last));
    let notable = memory.out_of_memory.iter().skip(is_one_trouble.into()).filter(is_notable);
    let shortages = notable.filter(|report| !is_told_by_tensors(report)).map(|report| {
        Fact::OutOfMemory(Box::new(OutOfMemory {
            site: report.site.clone(),
            request: report.bytes,
            is_managed: report.is_managed,
            seconds: report.seconds,
            free: report.free_bytes,
            recoveries: report.recovered.then_some(place.out_of_memory.recoveries),
            earlier_recoveries: if is_one_trouble { place.out_of_memory.recoveries } else { 0 },
            fallout: report.fallout,
            cause: report.cause,
            cause_bytes: report.cause_bytes,
            culprit: report.culprit.clone(),
            may_count_neighbours: report.ledger.as_ref().is_some_and(Ledger::may_count_neighbours),
            largest_holder: report.largest_plain_holder.as_ref().map(Into::into),
            managed_holders: report.managed_holders.clone(),
        }))
    });
    // A driver that is shutting down, or never started, holds nothing.
    let matters = |failed: &&FailedCalls| {
        ![CudaError::NOT_INITIALIZED, CudaError::DEINITIALIZED].contains(&failed.error)
    };
    let frees = memory.free_failures.iter().filter(matters);
    shortages.chain(frees.map(|failed| Fact::FailedFrees(Box::new(failed.clone())))).collect()
}

/// A cause that has no line of its own, such as a huge request, goes by the line that was refused.
fn has_same_cause(first: &OutOfMemoryReport, last: &OutOfMemoryReport) -> bool {
    let line = |report: &OutOfMemoryReport| {
        report.culprit.as_ref().and_then(Culprit::site).unwrap_or(&report.site).key()
    };
    first.cause == last.cause && line(first) == line(last)
}

pub fn of_objects(objects: &ObjectReport) -> impl Iterator<Item = Fact> {
    let refusals = objects.failures.iter().filter(|failed| failed.error.0 == CallResult::OUT_OF_MEMORY);
    refusals.map(|failed| Fact::NoRoomForObject {
        kind: objects.kind,
        site: failed.site.clone(),
        attempts: failed.count,
        pile: objects.pile().filter(|pile| pile.kind == ObjectKind::GraphExecutable),
    })
}
