//! What PyTorch's caching allocator keeps beyond the live blocks.

use vramtrace_format::Bytes;
use vramtrace_text::words::bytes;

use super::{Finding, FindingKind, name};
use crate::MemoryReport;

/// Idle memory is worth a finding from this size, if it is one part in this many of what is reserved.
const MIN_IDLE: Bytes = Bytes(64 << 20);
const IDLE_DIVISOR: u64 = 4;

pub fn idle(memory: &MemoryReport) -> Option<Finding> {
    let cache = memory.cache?;
    let idle = cache.fragmented_bytes + cache.releasable_bytes;
    let text = format!(
        "Not a leak: at the end, PyTorch kept {} reserved but idle on {}, beside {} live.",
        bytes(idle),
        name(memory),
        bytes(cache.requested_bytes)
    );
    let split = format!(
        "{} of it is fragmented, in segments that are partly in use or in a graph's pool. The largest idle block has {}.",
        bytes(cache.fragmented_bytes),
        bytes(cache.largest_idle_block_bytes)
    );
    let next_step = match cache.fragmented_bytes > cache.releasable_bytes {
        true => "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.".to_owned(),
        false => format!(
            "If another process needs it, torch.cuda.empty_cache() gives back {}.",
            bytes(cache.releasable_bytes)
        ),
    };
    (idle >= MIN_IDLE && idle.0 >= cache.reserved_bytes.0 / IDLE_DIVISOR)
        .then(|| Finding::new(FindingKind::IdlePool, text).with([split]).next(next_step))
}
