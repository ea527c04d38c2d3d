//! Blocks of zero bytes. They count in no figure, but their frees have to be recognised.
//!
//! An empty block takes no room, so it can share its address with other empty blocks and with one
//! real block. A free names only the address, and is taken to end the newest block there.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use vramtrace_format::{Address, Call, Place};

#[derive(Default)]
pub struct EmptyBlocks(HashMap<Address, AtAddress>);

struct AtAddress {
    place: Place,
    count: u64,
    /// How many of them were allocated after the real block that is live at this address.
    newer_than_real_block: u64,
}

impl EmptyBlocks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, allocation: &Call, has_real_block: bool) {
        let none = AtAddress { place: allocation.place, count: 0, newer_than_real_block: 0 };
        let blocks = self.0.entry(allocation.address).or_insert(none);
        blocks.count += 1;
        blocks.newer_than_real_block += u64::from(has_real_block);
    }

    /// Ends the newest block at `address` if that block is empty, and returns whether it was.
    #[inline]
    pub fn free(&mut self, address: Address, has_real_block: impl FnOnce() -> bool) -> bool {
        if self.is_empty() {
            return false;
        }
        let Entry::Occupied(mut entry) = self.0.entry(address) else { return false };
        let blocks = entry.get_mut();
        if blocks.newer_than_real_block == 0 && has_real_block() {
            return false;
        }
        blocks.newer_than_real_block = blocks.newer_than_real_block.saturating_sub(1);
        blocks.count -= 1;
        if blocks.count == 0 {
            entry.remove();
        }
        true
    }

    pub fn free_all_in(&mut self, place: Place) {
        self.0.retain(|_, blocks| blocks.place != place);
    }
}
