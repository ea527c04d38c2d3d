//! Where plain allocations go, and what they cost: whole 2 MiB blocks, which small ones share.

use std::collections::BTreeMap;

use super::ranges::Ranges;

pub const ALIGNMENT: u64 = 512;
pub const BLOCK: u64 = 2 << 20;
const LARGEST_SHARED: u64 = BLOCK / 2;

pub struct Heap {
    addresses: Ranges,
    /// What is free inside each shared block, by the block's address.
    shared: BTreeMap<u64, Ranges>,
    /// What it has taken from the card.
    pub footprint: u64,
}

impl Heap {
    pub fn new(addresses: Ranges) -> Self {
        Self { addresses, shared: BTreeMap::new(), footprint: 0 }
    }

    /// `reserve` is asked for any memory that the card has to supply.
    pub fn allocate(&mut self, size: u64, reserve: impl FnOnce(u64) -> bool) -> Option<u64> {
        let aligned = size.checked_next_multiple_of(ALIGNMENT)?;
        let is_small = aligned <= LARGEST_SHARED;
        if is_small && let Some(address) = self.shared.values_mut().find_map(|block| block.take(aligned)) {
            return Some(address);
        }
        let cost = size.checked_next_multiple_of(BLOCK)?;
        let address = self.addresses.take(cost)?;
        if !reserve(cost) {
            self.addresses.give_back(address, cost);
            return None;
        }
        self.footprint += cost;
        if is_small {
            self.shared.insert(address, Ranges::new(address + aligned, BLOCK - aligned));
        }
        Some(address)
    }

    /// Returns the bytes that go back to the card.
    pub fn free(&mut self, address: u64, size: u64) -> u64 {
        let start = address - address % BLOCK;
        if let Some(block) = self.shared.get_mut(&start) {
            block.give_back(address, size.next_multiple_of(ALIGNMENT));
            if !block.is_free(start, BLOCK) {
                return 0;
            }
            self.shared.remove(&start);
        }
        let cost = size.next_multiple_of(BLOCK);
        self.addresses.give_back(start, cost);
        self.footprint -= cost;
        cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn footprints_are_those_measured_on_a_card() {
        for (size, cost_of_ten) in [(MIB * 3 / 4, 10 * MIB), (MIB + 1, 20 * MIB), (2 * MIB + 1, 40 * MIB)] {
            let (mut heap, mut reserved) = (Heap::new(Ranges::new(BLOCK, 1 << 40)), 0);
            let mut reserve = |bytes| {
                reserved += bytes;
                true
            };
            let addresses = [(); 10].map(|()| heap.allocate(size, &mut reserve).unwrap());
            assert_eq!(reserved, cost_of_ten);
            assert_eq!(addresses.map(|address| heap.free(address, size)).iter().sum::<u64>(), cost_of_ten);
            assert_eq!(heap.allocate(size, |_| true), Some(addresses[0]));
        }
    }
}
