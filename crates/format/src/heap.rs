//! Heaps that hand out parts of the driver's blocks, and what they say of themselves.

use serde::{Deserialize, Serialize};

use crate::{Bytes, DeviceIndex, SubAllocatorId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubAllocator {
    pub id: SubAllocatorId,
    pub name: String,
    /// `None` for one of the program's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framework: Option<Framework>,
    /// Where this is `None`, the tags on its slabs tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<DeviceIndex>,
}

/// A library whose tensors come from a cache of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    PyTorch,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HeapFact {
    /// All that it has taken from the driver, in use or not.
    Reserved(Bytes),
    Segments(Cache),
    /// What was free on the card at the refusal that comes next.
    FreeOnCard(Bytes),
}

/// A caching allocator's segments. The first four sizes add up to the fifth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    pub fn idle_bytes(&self) -> Bytes {
        self.fragmented_bytes + self.releasable_bytes
    }
}
