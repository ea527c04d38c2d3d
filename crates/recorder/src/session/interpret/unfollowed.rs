//! The live blocks that the memory budget has no room for.
//!
//! Their allocations and frees are still written, so a reader that has every event loses nothing.

use vramtrace_format::Address;

use crate::os;

#[derive(Default)]
pub struct Unfollowed {
    count: u64,
    /// Keeps a stray free from passing for that of the last block.
    sum_of_addresses: u64,
    has_warned: bool,
}

impl Unfollowed {
    #[inline]
    pub fn may_be_live(&self) -> bool {
        (self.count, self.sum_of_addresses) != (0, 0)
    }

    pub fn count(&self) -> u64 {
        self.count.max(self.may_be_live().into())
    }

    #[cold]
    pub fn add(&mut self, address: Address) {
        self.count += 1;
        self.sum_of_addresses = self.sum_of_addresses.wrapping_add(address.0);
        if !std::mem::replace(&mut self.has_warned, true) {
            os::say(
                "the recorder's memory budget has no room for more live blocks, so some figures may be unknown. \
                 Raise --max-memory or VRAMTRACE_MAX_MEMORY. The program keeps running",
            );
        }
    }

    /// For a free that matched no block in the tally.
    #[cold]
    pub fn free(&mut self, address: Address) {
        if self.may_be_live() {
            self.count = self.count.saturating_sub(1);
            self.sum_of_addresses = self.sum_of_addresses.wrapping_sub(address.0);
        }
    }
}
