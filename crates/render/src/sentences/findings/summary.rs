//! What holds the memory where nothing is wrong, and what the recording cannot see.

use vramtrace_analysis::finding::{ClosedSlabs, CrossCheck, NoLeaks};
use vramtrace_analysis::{CachingAllocator, HeapName};
use vramtrace_format::{Bytes, Clock, Framework};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted, hook_problem};

use super::Wording;
use crate::Label;
use crate::sentences::phrases::whereabouts;

pub fn no_leaks(facts: &NoLeaks, clock: Clock) -> Wording {
    let launches = if facts.launches > 0 {
        format!(" and {} kernel or graph launches", count(facts.launches))
    } else {
        String::new()
    };
    let text = format!(
        "No leaks among {}{launches} in {}.",
        counted(facts.allocations, "allocation"),
        clock.length(facts.seconds)
    );
    let kept = |size: Bytes, how: &str| (size.0 > 0).then(|| format!("{} {how}.", bytes(size)));
    let slabs = "If the program divides any of that memory up itself, as a paged KV cache does, a leak inside it would not show here.";
    let earlier = "This says nothing of a leak that had stopped before the recording, or of one inside memory from before it.";
    let cross_check = match facts.cross_check {
        CrossCheck::NoGrowth => "NVML shows no growth beyond the recorded allocations.".to_owned(),
        CrossCheck::Settled(size) => {
            format!(
                "NVML shows {} at the end that is unexplained, but that memory had stopped growing.",
                bytes(size)
            )
        }
        CrossCheck::NotCovered => "Memory outside PyTorch's allocator is not in the snapshot.".to_owned(),
    };
    Wording::new(text)
        .with(kept(facts.one_off, "was allocated once and kept, as weights and workspaces are"))
        .with(facts.may_hide_slabs.then(|| slabs.to_owned()))
        .with(kept(facts.plateau, "is at lines that grew and then stayed level, as a full cache does"))
        .with(facts.has_earlier_memory.then(|| earlier.to_owned()))
        .with([cross_check])
}

pub fn closed_slabs(slabs: &ClosedSlabs, heap: &HeapName) -> Wording {
    let (allocator, place) = (slabs.allocator.label(), whereabouts(heap));
    let text = format!(
        "Cannot tell whether tensors leak {place}. Only slabs are visible for {} of the peak: {allocator} takes large blocks \
         from the driver and divides them among tensors itself.",
        bytes(slabs.bytes)
    );
    let problem = slabs
        .problem
        .map(|problem| format!("The tensors were not recorded, because {}.", hook_problem(problem)));
    let growth = slabs.gained.map(|gained| {
        format!(
            "The slabs gained {} and never stopped growing, as they would if tensors leaked.",
            bytes(gained)
        )
    });
    Wording::new(text).with(problem).with(growth).next(match slabs.allocator {
        CachingAllocator::Of(Framework::PyTorch) => {
            "Record again with PYTORCH_NO_CUDA_MEMORY_CACHING=1, or save PyTorch's own memory snapshot and open that with vramtrace report."
        }
        CachingAllocator::Of(Framework::Cubecl) => "Use the backend vramtrace_burn::Cuda in place of burn's Cuda, and record again.",
        CachingAllocator::Of(Framework::OnnxRuntime) => {
            "Record again with a version of ONNX Runtime that vramtrace's README lists, or read the arena's totals with AllocatorGetStats."
        }
        CachingAllocator::OfPinnedMemory => "Record for longer, to see whether the cache fills up.",
        CachingAllocator::CuPy => "Turn the pool off with cupy.cuda.set_allocator(None), and record again.",
        _ => "Turn that allocator's cache off and record again, or report its blocks with vramtrace::SubAllocator.",
    })
}

pub fn silent_sub_allocator(name: &str, size: Bytes, heap: &HeapName) -> Wording {
    let (size, place) = (bytes(size), whereabouts(heap));
    Wording::new(format!(
        "Only slabs are visible for {size} of the peak {place}: the sub-allocator {name} reported no block."
    ))
    .next("Call SubAllocator::allocated and SubAllocator::freed for each of its blocks.")
}
