//! Findings about calls that failed.

use vramtrace_format::{CallResult, PlaceSummary};

use crate::finding::{Fact, OutOfMemory};
use crate::{
    Cause, CudaError, FailedCalls, HeapReport, Ledger, ObjectReport, OutOfMemoryReport, Owner, Report,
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
    let notable = memory.out_of_memory.iter().filter(is_notable);
    let shortages = notable.filter(|report| !is_told_by_tensors(report)).map(|report| {
        Fact::OutOfMemory(Box::new(OutOfMemory {
            site: report.site.clone(),
            request: report.bytes,
            is_managed: report.is_managed,
            seconds: report.seconds,
            free: report.free_bytes,
            recoveries: report.recovered.then_some(place.out_of_memory.recoveries),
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

pub fn of_objects(objects: &ObjectReport) -> impl Iterator<Item = Fact> {
    let refusals = objects.failures.iter().filter(|failed| failed.error.0 == CallResult::OUT_OF_MEMORY);
    refusals.map(|failed| Fact::NoRoomForObject {
        kind: objects.kind,
        site: failed.site.clone(),
        attempts: failed.count,
    })
}
