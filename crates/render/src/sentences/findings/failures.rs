//! Calls that failed.

use vramtrace_analysis::finding::OutOfMemory;
use vramtrace_analysis::{Cause, CudaError, FailedCalls, HeapName, Owner, Site};
use vramtrace_format::{Clock, Framework, ObjectKind};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted};

use super::Wording;
use crate::sentences::phrases::blocks;
use crate::{Label, capitalised};

pub fn out_of_memory(shortage: &OutOfMemory, heap: &HeapName, owner: Owner, clock: Clock) -> Wording {
    let free = shortage.free.map_or(String::new(), |free| format!(", with {} free", bytes(free)));
    let recovery = match shortage.recoveries {
        None => String::new(),
        Some(..=1) => " The program recovered and went on.".to_owned(),
        Some(times) => {
            format!(" The program went on, and recovered from {} in all.", counted(times, "such failure"))
        }
    };
    let subject = match heap {
        HeapName::Tensors(framework, gpu) => {
            format!("{} ran out of memory on GPU {}", framework.name(), gpu.0)
        }
        _ => format!("{} ran out of memory", capitalised(&heap.label())),
    };
    let text = format!(
        "{subject} at {}: {} asked for {}{free}.{recovery}",
        clock.moment(shortage.seconds),
        shortage.site.label(),
        bytes(shortage.request),
    );
    let holder = shortage.largest_holder.as_ref().map(|top| {
        format!(
            "The largest holder was {}: {} in {}.",
            top.site.label(),
            bytes(top.holding.bytes),
            blocks(top.holding)
        )
    });
    let fallout = (shortage.fallout > 0)
        .then(|| format!("{} failed afterwards.", counted(shortage.fallout, "more allocation")));
    let (cause, next_step) = cause(shortage, owner);
    Wording::new(text)
        .with([format!("The likely cause is {cause}.")])
        .with(holder)
        .with(fallout)
        .next(next_step)
}

fn cause(shortage: &OutOfMemory, owner: Owner) -> (String, &'static str) {
    let amount = bytes(shortage.cause_bytes);
    match shortage.cause {
        Cause::HugeRequest => (
            format!("one huge request, of {amount}"),
            "Split that work, with a smaller batch or a chunked prefill.",
        ),
        Cause::Leak => {
            (format!("a leak, which held {amount}"), "Fix the leak, which has a finding of its own.")
        }
        Cause::StillGrowing => (
            format!("{amount} at lines that were still growing: either a leak, or a model that does not fit"),
            "If the program was still loading, use less memory or a larger card. Otherwise look at the largest holders.",
        ),
        Cause::IdlePool => (
            format!("an idle pool, which had reserved {amount} that this call could not use"),
            "Synchronise and trim the pool before this call, or lower the pool's release threshold.",
        ),
        Cause::Fragmentation => (
            format!("fragmentation: {amount} was reserved but idle, in pieces too small for this request"),
            match owner {
                Owner::Framework(Framework::PyTorch) => {
                    "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or make tensor sizes vary less."
                }
                _ => "Make tensor sizes vary less.",
            },
        ),
        Cause::GraphMemory => (
            format!("idle graph memory, {amount} of it"),
            "Call cuDeviceGraphMemTrim after destroying graphs.",
        ),
        Cause::Neighbour => (
            format!("a neighbour: other processes held {amount}"),
            "Stop those processes, or pick another card with CUDA_VISIBLE_DEVICES.",
        ),
        Cause::Unexplained if shortage.may_count_neighbours => (
            format!("{amount} that this process's calls do not explain, which may be another process's"),
            "NVML has no figure for this process alone. Run nvidia-smi outside any container, to look for another process on the card.",
        ),
        Cause::Unexplained => (
            format!("{amount} that no allocation call explains"),
            "Look at the counts of graphs, modules and contexts, under Driver objects.",
        ),
        Cause::WorkingSet => (
            format!("the working set: {amount} was live, and none of it is a proven leak"),
            "Shrink the largest holders, such as the KV cache's budget, or use a larger card.",
        ),
        Cause::Unknown if matches!(owner, Owner::Framework(_)) => (
            "unknown, as the recording does not show the card full".to_owned(),
            "Look for a limit that the program set, as with set_per_process_memory_fraction or gpu_mem_limit.",
        ),
        Cause::Unknown => (
            "unknown, as there is no NVML reading and the recorded allocations do not fill the card"
                .to_owned(),
            "Record again where NVML is available.",
        ),
    }
}

pub fn frees(failed: &FailedCalls) -> Wording {
    let kept = failed
        .total_bytes
        .map_or("The address was not a live block, so this may be a double free.".to_owned(), |total| {
            format!("That left {} allocated.", bytes(total))
        });
    let thread = failed.thread.as_ref().map_or(String::new(), |thread| format!(", on thread {thread}"));
    let text = format!(
        "{} failed at {} with {}{thread}. {kept}",
        counted(failed.count, "free"),
        failed.site.label(),
        failed.error
    );
    Wording::new(text).next(match failed.error {
        CudaError::INVALID_CONTEXT => "That thread has no current context: bind the context before the drop.",
        _ => "Check the result of that call.",
    })
}

pub fn no_room(kind: ObjectKind, site: &Site, attempts: u64) -> Wording {
    let text = format!(
        "There was no room for a {} at {} ({}).",
        kind.label(),
        site.label(),
        counted(attempts, "attempt")
    );
    Wording::new(text).next("See the ledger for what is on the card.")
}
