//! Where a pool's blocks lie. The card's memory comes in chunks, and one small block pins a whole chunk.

use std::collections::HashMap;

use super::heap::ALIGNMENT;
use super::ranges::Ranges;

pub const CHUNK_BYTES: u64 = 32 << 20;
/// A pool takes addresses in multiples of this.
const EXTENT_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Layout {
    free: Ranges,
    /// The start and the length of each range of addresses that it has taken.
    extents: Vec<(u64, u64)>,
    /// How many blocks begin or end in each chunk. The chunks between are one block's alone.
    edges: HashMap<u64, u32>,
    pinned_chunks: u64,
}

impl Layout {
    /// The bytes of the chunks that hold any part of a block.
    pub fn pinned(&self) -> u64 {
        self.pinned_chunks * CHUNK_BYTES
    }

    /// `size` must be less than a card.
    pub fn place(&mut self, size: u64, addresses: &mut Ranges) -> Option<u64> {
        let length = size.next_multiple_of(ALIGNMENT);
        let address = self.free.take(length).or_else(|| {
            let extent = length.next_multiple_of(EXTENT_BYTES);
            let start = addresses.take(extent)?;
            self.extents.push((start, extent));
            self.free.give_back(start, extent);
            self.free.take(length)
        })?;
        let (edges, between) = chunks(address, length);
        self.pinned_chunks += between;
        for edge in edges {
            let blocks = self.edges.entry(edge).or_default();
            self.pinned_chunks += u64::from(*blocks == 0);
            *blocks += 1;
        }
        Some(address)
    }

    pub fn vacate(&mut self, address: u64, size: u64) {
        let length = size.next_multiple_of(ALIGNMENT);
        self.free.give_back(address, length);
        let (edges, between) = chunks(address, length);
        self.pinned_chunks -= between;
        for edge in edges {
            let blocks = self.edges.entry(edge).or_insert(1);
            *blocks -= 1;
            self.pinned_chunks -= u64::from(*blocks == 0);
        }
    }

    pub fn give_back_addresses(self, addresses: &mut Ranges) {
        self.extents.into_iter().for_each(|(start, length)| addresses.give_back(start, length));
    }
}

/// The one or two chunks at a block's ends, and the number between them.
fn chunks(address: u64, length: u64) -> (impl Iterator<Item = u64>, u64) {
    let (first, last) = (address / CHUNK_BYTES, (address + length - 1) / CHUNK_BYTES);
    ([first, last].into_iter().take(if first == last { 1 } else { 2 }), (last - first).saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_chunk_is_pinned_until_its_last_block_goes() {
        let (mut layout, mut addresses) = (Layout::default(), Ranges::new(1 << 40, 1 << 40));
        let sizes = [100 * MIB, 1, 60 * MIB, 1];
        let blocks = sizes.map(|size| layout.place(size, &mut addresses).unwrap());
        assert_eq!(layout.pinned(), 6 * CHUNK_BYTES);
        let pinned_without = [0, 2, 1, 3].map(|index| {
            layout.vacate(blocks[index], sizes[index]);
            layout.pinned() / CHUNK_BYTES
        });
        assert_eq!(pinned_without, [3, 2, 1, 0]);
    }
}
