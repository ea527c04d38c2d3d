//! Findings about calls that failed.

use vramtrace_format::{Bytes, CallResult, Place, PlaceSummary};
use vramtrace_text::ClockWords;

use super::{Finding, FindingKind, blocks, name};
use crate::{Basis, Cause, FailedCalls, MemoryReport, ObjectReport, OutOfMemoryReport};
use vramtrace_text::words::{bytes, count, counted};

const NOT_INITIALIZED: u32 = 3;
const DEINITIALIZED: u32 = 4;
const INVALID_CONTEXT: u32 = 201;

pub fn of_memory(memory: &MemoryReport, place: &PlaceSummary) -> Vec<Finding> {
    // A paged cache turns requests away whenever it is busy.
    let is_notable = |report: &&OutOfMemoryReport| {
        !matches!(place.place, Place::SubAllocator(_)) || report.cause == Cause::Leak
    };
    let shortages = memory
        .out_of_memory
        .iter()
        .filter(is_notable)
        .map(|report| shortage(memory, report, place.out_of_memory.recoveries));
    // A driver that is shutting down, or never started, holds nothing.
    let matters = |failed: &&FailedCalls| ![NOT_INITIALIZED, DEINITIALIZED].contains(&failed.error_code);
    shortages.chain(memory.free_failures.iter().filter(matters).map(failed_frees)).collect()
}

fn shortage(memory: &MemoryReport, report: &OutOfMemoryReport, recoveries: u64) -> Finding {
    let (request, site, when) =
        (bytes(report.bytes), report.site.label(), memory.clock.moment(report.seconds));
    let free = report.free_bytes.map_or(String::new(), |free| format!(", with {} free", bytes(free)));
    let subject = name(memory);
    let subject = subject[..1].to_uppercase() + &subject[1..];
    let what = format!("{subject} ran out of memory at {when}: {site} asked for {request}{free}");
    let finding = match report.recovered {
        false => Finding::new(FindingKind::OutOfMemory, format!("{what}.")),
        true => Finding::new(
            FindingKind::RecoveredOutOfMemory,
            format!("{what}. The program went on (recoveries: {}).", count(recoveries)),
        ),
    };
    let is_inferred = report.ledger.as_ref().is_some_and(|ledger| ledger.process_basis == Basis::Inferred);
    let amount = bytes(report.cause_bytes);
    let (cause, next_step) = match report.cause {
        Cause::HugeRequest => (
            format!("one huge request, of {amount}"),
            "Split that work: a smaller batch, or a chunked prefill.",
        ),
        Cause::Leak => {
            (format!("a leak, which held {amount}"), "Fix the leak, which has a finding of its own.")
        }
        Cause::StillGrowing => (
            format!("{amount} at sites that were still growing: a leak, or a load that does not fit"),
            "If the program was still loading, use less memory or a larger card. Otherwise look at the largest holders.",
        ),
        Cause::Unexplained if is_inferred => (
            format!("{amount} that this process's calls do not explain, which may be another process's"),
            "NVML has no figure for this process alone. Look for a neighbour, from outside any container.",
        ),
        Cause::IdlePool => (
            format!("an idle pool, which had reserved {amount} that this call could not use"),
            "Synchronise and trim the pool first, or lower its release threshold.",
        ),
        Cause::Fragmentation => (
            format!("fragmentation: {amount} was reserved but idle, in pieces too small for this request"),
            "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or make the sizes vary less.",
        ),
        Cause::Unknown if memory.cache.is_some() => (
            "unknown, as the snapshot does not show the card full".to_owned(),
            "Look for a limit that the program set, as with set_per_process_memory_fraction.",
        ),
        Cause::GraphMemory => (
            format!("idle graph memory, {amount} of it"),
            "Call cuDeviceGraphMemTrim once graphs are retired.",
        ),
        Cause::Neighbour => (
            format!("a neighbour: other processes held {amount}"),
            "Stop them, or pick another card with CUDA_VISIBLE_DEVICES.",
        ),
        Cause::Unexplained => (
            format!("{amount} that no allocation call explains"),
            "Look at the counts of graphs, modules and contexts.",
        ),
        Cause::WorkingSet => (
            format!("the working set: {amount} was live, and none of it is a proven leak"),
            "Shrink the largest holders, such as the KV cache's budget, or use a larger card.",
        ),
        Cause::Unknown => (
            "unknown, as there is no NVML reading and the traced bytes do not fill the card".to_owned(),
            "Record where NVML is available.",
        ),
    };
    let holder = report.holders.first().map(|top| {
        format!(
            "The largest holder was {}: {} in {}.",
            top.site.label(),
            bytes(top.holding.bytes),
            blocks(top.holding)
        )
    });
    let fallout = (report.fallout > 0)
        .then(|| format!("{} followed from it.", counted(report.fallout, "more failure")));
    finding
        .at(&report.site)
        .with([Some(format!("The likely cause is {cause}.")), holder, fallout].into_iter().flatten())
        .next(next_step)
}

fn failed_frees(failed: &FailedCalls) -> Finding {
    let kept = failed.total_bytes.filter(|total| *total > Bytes(0));
    let kept = kept.map_or("It named no live block, so it may be a double free.".to_owned(), |total| {
        format!("That left {} allocated.", bytes(total))
    });
    let thread = failed.thread.as_ref().map_or(String::new(), |thread| format!(", on thread {thread}"));
    let text = format!(
        "{} failed at {} with {}{thread}. {kept}",
        counted(failed.count, "free"),
        failed.site.label(),
        failed.error
    );
    let next_step = match failed.error_code {
        INVALID_CONTEXT => "That thread has no current context: bind the context before the drop.",
        _ => "Check the result of that call.",
    };
    Finding::new(FindingKind::FailedFrees, text).at(&failed.site).next(next_step)
}

pub fn of_objects(objects: &ObjectReport) -> Vec<Finding> {
    let finding = |failed: &FailedCalls| {
        let text = format!(
            "There was no room for a {} at {} (attempts: {}).",
            objects.noun(),
            failed.site.label(),
            count(failed.count)
        );
        Finding::new(FindingKind::OutOfMemory, text)
            .at(&failed.site)
            .next("See the ledger for what is on the card.")
    };
    objects
        .failures
        .iter()
        .filter(|failed| failed.error.0 == CallResult::OUT_OF_MEMORY)
        .map(finding)
        .collect()
}
