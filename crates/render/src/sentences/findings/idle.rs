//! Memory that is on the card, and that no allocation uses.

use vramtrace_analysis::finding::Holder;
use vramtrace_analysis::{HeapName, Owner, Site};
use vramtrace_format::{Bytes, Cache, DeviceIndex, Framework};
use vramtrace_text::words::{bytes, counted};

use super::Wording;
use crate::Label;
use crate::sentences::phrases::{bytes_or_unknown, whereabouts};

fn not_a_leak(keeper: &str, idle: Bytes, live: Bytes, heap: &HeapName) -> Wording {
    Wording::new(format!(
        "Not a leak: at the end, {keeper} kept {} reserved but idle {}, beside {} of live allocations.",
        bytes(idle),
        whereabouts(heap),
        bytes(live)
    ))
}

pub fn pool(idle: Bytes, live: Bytes, grown_by: Option<&Holder>, heap: &HeapName) -> Wording {
    let cause = grown_by.map(|Holder { site, holding }| {
        format!(
            "{} made the pool grow: its short-lived blocks held {} at the peak.",
            site.label(),
            bytes(holding.bytes)
        )
    });
    not_a_leak("the memory pool", idle, live, heap)
        .with(cause)
        .next("Synchronise, then call cuMemPoolTrimTo, to give the idle memory back.")
}

pub fn cache(cache: &Cache, heap: &HeapName) -> Wording {
    let split = format!(
        "{} of the idle memory is fragmented: it is in segments that are partly in use, or in a graph's pool. The \
         largest idle block is {}.",
        bytes(cache.fragmented_bytes),
        bytes_or_unknown(cache.largest_idle_block_bytes)
    );
    let next_step = match cache.fragmented_bytes > cache.releasable_bytes {
        true => "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.".to_owned(),
        false => format!(
            "If another process needs the memory, torch.cuda.empty_cache() gives back {}.",
            bytes(cache.releasable_bytes)
        ),
    };
    not_a_leak("PyTorch", cache.idle_bytes(), cache.requested_bytes, heap).with([split]).next(next_step)
}

pub fn cache_at_peak(cache: &Cache, heap: &HeapName, owner: Owner) -> Wording {
    let wording = Wording::new(format!(
        "Not a leak: when {} peaked at {}, another {} of their slabs was idle.",
        heap.label(),
        bytes(cache.requested_bytes),
        bytes(cache.idle_bytes())
    ))
    .with([format!(
        "{} of that was in gaps between tensors, and {} in slabs with no tensor.",
        bytes(cache.fragmented_bytes),
        bytes(cache.releasable_bytes)
    )]);
    match owner {
        Owner::Framework(Framework::PyTorch) if cache.fragmented_bytes > cache.releasable_bytes => {
            wording.next("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, if it is not set already.")
        }
        Owner::Framework(Framework::PyTorch) => wording.next(
            "If another process needs the memory, torch.cuda.empty_cache() gives back the empty slabs.",
        ),
        Owner::Framework(Framework::OnnxRuntime) => {
            wording.next("Set the CUDA provider's option arena_extend_strategy to kSameAsRequested.")
        }
        _ => wording,
    }
}

pub fn graphs(idle: Bytes, live: Bytes, executables: Option<&(u64, Site)>, heap: &HeapName) -> Wording {
    let creators = executables.map(|(peak, site)| {
        format!(
            "The program had up to {} at once, mostly from {}.",
            counted(*peak, "graph executable"),
            site.label()
        )
    });
    not_a_leak("graph memory", idle, live, heap)
        .with(creators)
        .next("Call cuDeviceGraphMemTrim to give the idle memory back.")
}

pub fn spare_contexts(count: u64, cost: Bytes, gpus: &[DeviceIndex], creators: &[(Site, u64)]) -> Wording {
    let gpus: Vec<_> = gpus.iter().map(|index| format!("GPU {}", index.0)).collect();
    let cost = if cost.0 > 0 { format!(", taking {}", bytes(cost)) } else { String::new() };
    let text = format!(
        "The program has {} on {}{cost}. It needs only one on each GPU that it allocates on.",
        counted(count, "spare context"),
        gpus.join(", ")
    );
    Wording::new(text)
        .with(
            creators
                .iter()
                .map(|(site, count)| format!("{} created {}.", site.label(), counted(*count, "context"))),
        )
        .next("Have each thread bind the existing context before it uses CUDA.")
}

pub fn context(size: Bytes, heap: &HeapName) -> Wording {
    let text = format!(
        "With every allocation freed, the CUDA context and libraries still took {} {}.",
        bytes(size),
        whereabouts(heap)
    );
    Wording::new(text).next("Only releasing or resetting the context gives that memory back.")
}
