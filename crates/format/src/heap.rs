//! Heaps that hand out parts of the driver's blocks, and what they say of themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, Bytes, DeviceIndex, Framework, StackId, SubAllocatorId};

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HeapFact {
    /// All that it has taken from the driver, in use or not.
    Reserved(Bytes),
    Segments(Cache),
    /// What was free on the card at the refusal that comes next.
    FreeOnCard(Bytes),
    /// Comes before the first tensor in it.
    SlabTaken(Slab),
    /// Comes after the free of the last tensor in it.
    SlabReturned(Slab),
    /// The same two, from a PyTorch snapshot. They move no figure, as it has those already, and the second may be of
    /// part of a segment.
    SegmentReserved(Slab),
    SegmentReleased(Slab),
}

/// A block of the driver's that holds tensors. Each mapping of virtual memory is a slab of its own, so a
/// tensor can span several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slab {
    pub address: Address,
    pub size: Bytes,
    /// Where the driver's block was allocated.
    pub stack: StackId,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mapping: bool,
}

impl Slab {
    pub fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.size.0))
    }

    /// Joins adjacent mappings, as a tensor may lie across them. `slabs` is in the order of their addresses.
    pub fn segments<'a>(slabs: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut segments = Vec::<Self>::new();
        for slab in slabs {
            match segments.last_mut() {
                Some(last) if last.is_mapping && slab.is_mapping && last.end() == slab.address => {
                    last.size += slab.size;
                }
                _ => segments.push(*slab),
            }
        }
        segments
    }
}

/// Slabs that do not overlap, by their addresses.
#[derive(Default)]
pub struct SlabSet(pub BTreeMap<Address, Slab>);

impl SlabSet {
    /// Adds `slab`, or takes away its addresses from whichever slabs have them.
    pub fn set(&mut self, slab: Slab, is_live: bool) {
        let overlaps = |(_, other): &(&Address, &Slab)| other.end() > slab.address;
        while let Some((_, &other)) =
            self.0.range(..slab.end()).next_back().filter(overlaps).filter(|_| slab.size.0 > 0)
        {
            self.0.remove(&other.address);
            let parts = [(other.address, slab.address), (slab.end(), other.end())]
                .into_iter()
                .filter(|(start, end)| start < end);
            self.0.extend(
                parts.map(|(address, end)| {
                    (address, Slab { address, size: Bytes(end.0 - address.0), ..other })
                }),
            );
        }
        self.0.extend((is_live && slab.size.0 > 0).then_some((slab.address, slab)));
    }
}

/// The slabs of a framework's heap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slabs {
    /// In the order of their addresses.
    pub live: Vec<Slab>,
    /// Those of every slab that it has had, in order.
    pub stacks: Vec<StackId>,
    /// When the tensors peaked.
    pub at_peak: Cache,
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
    /// Not known at the peak.
    pub largest_idle_block_bytes: Option<Bytes>,
    pub segments: u64,
}

impl Cache {
    pub fn idle_bytes(&self) -> Bytes {
        self.fragmented_bytes + self.releasable_bytes
    }
}
