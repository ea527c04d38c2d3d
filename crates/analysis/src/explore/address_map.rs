//! Where the live blocks lie inside each slab or pool, and what keeps the gaps between them apart.

use std::cmp::Reverse;
use std::ops::Range;

use vramtrace_format::{Api, Bytes, Nanos, Place};

use super::{Allocation, Exploration, Focus};

/// The driver does not say where a pool's memory lies. It takes it in chunks of this size, and cannot give back one
/// that has a live block.
const POOL_CHUNK_BYTES: u64 = 32 << 20;
/// A block pins a gap if freeing it would leave one that is this many times its size.
const MIN_PINNING_RATIO: u64 = 8;
const MIN_PINNED_BYTES: Bytes = Bytes(1 << 20);

pub struct AddressMap {
    pub time: Nanos,
    /// Those with the most idle memory first.
    pub regions: Vec<Region>,
    /// The regions are the chunks that pools' blocks lie in, and not known slabs.
    pub is_inferred: bool,
    /// The blocks that are in no region, such as those from `cuMemAlloc`.
    pub outside: Bytes,
    /// Largest gap first.
    pub pins: Vec<Pin>,
}

pub struct Region {
    pub addresses: Range<u64>,
    /// In the order of their addresses.
    pub blocks: Vec<Allocation>,
}

/// A small block, and the gap that there would be without it.
pub struct Pin {
    pub block: Allocation,
    pub gap: Bytes,
}

impl Region {
    pub fn size(&self) -> Bytes {
        Bytes(self.addresses.end - self.addresses.start)
    }

    /// One before each block and one after the last. They may be empty.
    pub fn gaps(&self) -> impl Iterator<Item = Bytes> {
        let ends = [self.addresses.start].into_iter().chain(self.blocks.iter().map(end_of));
        let starts = self.blocks.iter().map(|block| block.address.0).chain([self.addresses.end]);
        ends.zip(starts).map(|(end, start)| Bytes(start.saturating_sub(end)))
    }

    pub fn idle(&self) -> Bytes {
        self.gaps().sum()
    }

    fn pins(&self) -> impl Iterator<Item = Pin> {
        let around = self.gaps().zip(self.gaps().skip(1));
        let pins = self
            .blocks
            .iter()
            .zip(around)
            .map(|(block, (before, after))| Pin { block: *block, gap: before + block.size + after });
        pins.filter(|pin| pin.gap >= MIN_PINNED_BYTES && pin.gap.0 / MIN_PINNING_RATIO >= pin.block.size.0)
    }
}

impl AddressMap {
    /// The largest request that would fit without more memory from the card, alignment aside.
    pub fn largest_gap(&self) -> Bytes {
        self.regions.iter().flat_map(Region::gaps).max().unwrap_or_default()
    }
}

impl Exploration {
    /// `None` if the events of that time are not there.
    pub fn address_map(&self, place: Place, focus: Focus) -> Option<AddressMap> {
        let ((time, position), track) = (self.locate(place, focus)?, self.track(place));
        let mut blocks: Vec<_> =
            track.live_at(position).into_iter().map(|index| track.allocation(index as usize)).collect();
        blocks.sort_by_key(|block| block.address);
        let is_inferred = !self.memory(place)?.heap.has_tensors_in_slabs() && !track.has_slabs();
        let is_pooled =
            |block: &Allocation| matches!(block.origin.api, Api::MemAllocAsync | Api::MemAllocFromPoolAsync);
        let extents = if is_inferred {
            chunks(blocks.iter().filter(|block| is_pooled(block)))
        } else {
            track.slabs_at(time)
        };

        let mut regions: Vec<_> =
            extents.into_iter().map(|addresses| Region { addresses, blocks: Vec::new() }).collect();
        let mut outside = Bytes(0);
        for block in blocks {
            let index = regions.partition_point(|region| region.addresses.end <= block.address.0);
            match regions.get_mut(index).filter(|region| {
                region.addresses.start <= block.address.0 && (!is_inferred || is_pooled(&block))
            }) {
                Some(region) => region.blocks.push(block),
                None => outside += block.size,
            }
        }
        regions.sort_by_cached_key(|region| Reverse(region.idle()));
        let mut pins: Vec<_> = regions.iter().flat_map(Region::pins).collect();
        pins.sort_by_key(|pin| (Reverse(pin.gap), pin.block.size));
        Some(AddressMap { time, regions, is_inferred, outside, pins })
    }
}

fn end_of(block: &Allocation) -> u64 {
    block.address.0.saturating_add(block.size.0)
}

/// Chunks that touch are one region, since a request can span them.
fn chunks<'a>(blocks: impl Iterator<Item = &'a Allocation>) -> Vec<Range<u64>> {
    let mut regions = Vec::<Range<u64>>::new();
    for block in blocks {
        let start = block.address.0 / POOL_CHUNK_BYTES * POOL_CHUNK_BYTES;
        let end = end_of(block).checked_next_multiple_of(POOL_CHUNK_BYTES).unwrap_or(u64::MAX);
        match regions.last_mut().filter(|last| last.end >= start) {
            Some(last) => last.end = last.end.max(end),
            None => regions.push(start..end),
        }
    }
    regions
}
