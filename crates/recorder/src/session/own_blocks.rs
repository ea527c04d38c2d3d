//! Remembers some of the blocks that a recording has seen allocated.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vramtrace_format::Address;

const SLOTS_LOG2: u32 = 14;

/// A recording that joined a running process asks the driver for the size of a block that is being freed, in
/// case it is an earlier one. This spares most of those questions. A later block takes an earlier one's slot.
pub struct OwnBlocks(Box<[AtomicU64]>);

impl Default for OwnBlocks {
    fn default() -> Self {
        Self((0..1 << SLOTS_LOG2).map(|_| AtomicU64::new(0)).collect())
    }
}

impl OwnBlocks {
    pub fn add(&self, address: Address) {
        self.slot(address).store(address.0, Relaxed);
    }

    /// True only if no block from before the recording can be there.
    pub fn has(&self, address: Address) -> bool {
        address.0 == 0 || self.slot(address).load(Relaxed) == address.0
    }

    fn slot(&self, address: Address) -> &AtomicU64 {
        &self.0[(address.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS_LOG2)) as usize]
    }
}
