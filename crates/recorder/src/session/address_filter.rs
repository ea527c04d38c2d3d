//! Tells at once that most numbers are no address of a block, so that they need not go to the collector.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vramtrace_format::{Address, Call};

const BITS_LOG2: u32 = 20;
/// One bit stands for this much of the address space, so 80 GiB take a quarter of a percent of the bits.
const SPAN_LOG2: u32 = 25;
/// No block lies outside this range. The bits above it mark a handle's kind.
const ADDRESSES: std::ops::Range<u64> = 1 << 16..1 << 57;
const KIND_BITS: u32 = 4;

/// A Bloom filter of every span that has ever held a block.
pub struct AddressFilter(Box<[AtomicU64]>);

impl Default for AddressFilter {
    fn default() -> Self {
        Self((0..1 << BITS_LOG2 >> 6).map(|_| AtomicU64::new(0)).collect())
    }
}

impl AddressFilter {
    /// To be called before the program has the address. Whatever hands that to another thread then orders
    /// the bits too.
    #[inline(never)]
    pub fn add(&self, allocation: &Call) {
        let start = allocation.address.0 << KIND_BITS >> KIND_BITS;
        let spans = start >> SPAN_LOG2..=start.saturating_add(allocation.size.0) >> SPAN_LOG2;
        for span in spans.take(1 << BITS_LOG2) {
            let (word, bit) = self.locate(span);
            if word.load(Relaxed) & bit == 0 {
                word.fetch_or(bit, Relaxed);
            }
        }
    }

    #[inline(always)]
    pub fn may_hold(&self, Address(address): Address) -> bool {
        ADDRESSES.contains(&address) && {
            let (word, bit) = self.locate(address >> SPAN_LOG2);
            word.load(Relaxed) & bit != 0
        }
    }

    #[inline(always)]
    fn locate(&self, span: u64) -> (&AtomicU64, u64) {
        let index = span.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS_LOG2);
        (&self.0[index as usize / 64], 1 << (index % 64))
    }
}

#[cfg(test)]
mod tests {
    use vramtrace_format::Bytes;

    use super::*;

    #[test]
    fn every_address_in_a_block_passes_and_few_others_do() {
        let (filter, start, size) = (AddressFilter::default(), 0x7f12_3456_7800, 80 << 30);
        filter.add(&Call { address: Address(start), size: Bytes(size), ..Call::default() });
        assert!(
            (start..start + size)
                .step_by(1 << 24)
                .chain([start + size])
                .all(|at| filter.may_hold(Address(at)))
        );
        let pairs_of_integers = (1..10_000).map(|number| Address(number << 32 | number));
        assert!(pairs_of_integers.filter(|pair| filter.may_hold(*pair)).count() < 100);
    }
}
