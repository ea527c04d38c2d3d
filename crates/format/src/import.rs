//! What another tool's file says beside its events. None of it is ever stored in a snapshot.

use serde::Serialize;

use crate::{Bytes, Clock, DeviceIndex, Holding, Nanos};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Import {
    /// Such as `PyTorch snapshot`.
    pub kind: &'static str,
    pub clock: Clock,
    /// What was assumed or left out, in sentences.
    pub notes: Vec<String>,
    pub devices: Vec<ImportedDevice>,
    /// The blocks on which a trace and the final state disagree.
    pub disputed_blocks: u64,
    /// The lines of a log that made no sense, and the number of the first.
    pub unread_lines: Option<(u64, u64)>,
    /// It was exported from a recording that was incomplete.
    pub was_incomplete: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImportedDevice {
    pub index: DeviceIndex,
    /// The blocks from before the trace. They come as allocations at time zero.
    pub earlier: Holding,
    /// The time of its trace's first entry. With earlier blocks, what was live before it is unknown.
    pub trace_start: Nanos,
    /// How many of those the trace frees.
    pub earlier_frees: u64,
    /// The allocations and frees in the trace.
    pub traced_calls: u64,
    pub cache: Option<Cache>,
    /// What was free on the card when a request was refused.
    pub free_at_refusals: Vec<(Nanos, Bytes)>,
}

impl ImportedDevice {
    pub fn free_at(&self, refusal: Nanos) -> Option<Bytes> {
        let position = self.free_at_refusals.binary_search_by_key(&refusal, |(time, _)| *time).ok()?;
        Some(self.free_at_refusals[position].1)
    }
}

/// A caching allocator's segments when the snapshot was taken. The first four sizes add up to the fifth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cache {
    pub requested_bytes: Bytes,
    /// What blocks have beyond the size that was asked for.
    pub rounding_bytes: Bytes,
    /// Idle, in segments that are partly in use or in a graph's pool.
    pub fragmented_bytes: Bytes,
    /// Idle, and can be given back.
    pub releasable_bytes: Bytes,
    pub reserved_bytes: Bytes,
    pub largest_idle_block_bytes: Bytes,
    pub segments: u64,
}

impl Cache {
    pub fn lines(&self) -> [(&'static str, Bytes); 4] {
        [
            ("live allocations", self.requested_bytes),
            ("rounding to blocks", self.rounding_bytes),
            ("idle, and cannot be given back", self.fragmented_bytes),
            ("idle, and can be given back", self.releasable_bytes),
        ]
    }
}
