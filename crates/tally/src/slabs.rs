//! How a framework's slabs are used: by tensors, by their rounding, or by nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use vramtrace_format::{Address, Bytes, Cache, Call, Slab, Slabs, StackId};

#[derive(Default)]
pub struct SlabTally {
    /// By address.
    live: BTreeMap<Address, Used>,
    stacks: BTreeSet<StackId>,
    requested: Bytes,
    rounding: Bytes,
    reserved: Bytes,
    /// In the slabs that have no tensor.
    empty: Bytes,
    at_peak: Cache,
}

struct Used {
    slab: Slab,
    tensors: u64,
}

impl SlabTally {
    /// The live tensors have to be added afterwards.
    pub(crate) fn restore(slabs: Slabs) -> Self {
        let mut tally =
            Self { stacks: slabs.stacks.into_iter().collect(), at_peak: slabs.at_peak, ..Self::default() };
        slabs.live.into_iter().for_each(|slab| tally.take(slab));
        tally
    }

    /// All that the framework has taken from the driver.
    pub fn reserved(&self) -> Bytes {
        self.reserved
    }

    /// The slab that holds `address`, and the number of tensors in it.
    pub fn holding(&self, address: Address) -> Option<(&Slab, u64)> {
        let (_, used) = self.live.range(..=address).next_back()?;
        (address < used.slab.end()).then_some((&used.slab, used.tensors))
    }

    /// In the order of their addresses.
    pub fn live(&self) -> impl Iterator<Item = &Slab> {
        self.live.values().map(|used| &used.slab)
    }

    pub(crate) fn take(&mut self, slab: Slab) {
        self.give_back(slab.address);
        self.live.insert(slab.address, Used { slab, tensors: 0 });
        self.stacks.insert(slab.stack);
        self.reserved += slab.size;
        self.empty += slab.size;
    }

    pub(crate) fn give_back(&mut self, address: Address) {
        if let Some(Used { slab, tensors }) = self.live.remove(&address) {
            self.reserved -= slab.size;
            self.empty -= if tensors == 0 { slab.size } else { Bytes(0) };
        }
    }

    #[inline(never)]
    pub(crate) fn add(&mut self, tensor: &Call) {
        self.requested += tensor.size;
        self.rounding += Bytes(tensor.rounding_bytes.into());
        for used in under(&mut self.live, tensor.extent()) {
            self.empty -= if used.tensors == 0 { used.slab.size } else { Bytes(0) };
            used.tensors += 1;
        }
    }

    #[inline(never)]
    pub(crate) fn remove(&mut self, tensor: &Call) {
        self.requested -= tensor.size;
        self.rounding -= Bytes(tensor.rounding_bytes.into());
        for used in under(&mut self.live, tensor.extent()).filter(|used| used.tensors > 0) {
            used.tensors -= 1;
            self.empty += if used.tensors == 0 { used.slab.size } else { Bytes(0) };
        }
    }

    pub(crate) fn keep_as_peak(&mut self) {
        self.at_peak = self.split();
    }

    pub(crate) fn summary(&self) -> Slabs {
        Slabs {
            live: self.live().copied().collect(),
            stacks: self.stacks.iter().copied().collect(),
            at_peak: self.at_peak,
        }
    }

    /// `tensors` is the heap's live blocks.
    pub(crate) fn cache(&self, tensors: impl Iterator<Item = Call>) -> Cache {
        let mut taken: Vec<_> = tensors.map(|tensor| tensor.extent()).collect();
        taken.sort_by_key(|extent| extent.start);
        let mut taken = taken.into_iter().peekable();
        let mut largest = 0;
        for segment in Slab::segments(self.live()) {
            let mut idle_from = segment.address;
            while let Some(tensor) = taken.next_if(|tensor| tensor.start < segment.end()) {
                largest = largest.max(tensor.start.0.saturating_sub(idle_from.0));
                idle_from = idle_from.max(tensor.end);
            }
            largest = largest.max(segment.end().0.saturating_sub(idle_from.0));
        }
        Cache { largest_idle_block_bytes: Some(Bytes(largest)), ..self.split() }
    }

    fn split(&self) -> Cache {
        Cache {
            requested_bytes: self.requested,
            rounding_bytes: self.rounding,
            fragmented_bytes: self.reserved - self.empty - self.requested - self.rounding,
            releasable_bytes: self.empty,
            reserved_bytes: self.reserved,
            largest_idle_block_bytes: None,
            segments: self.live.len() as u64,
        }
    }
}

fn under(slabs: &mut BTreeMap<Address, Used>, extent: Range<Address>) -> impl Iterator<Item = &mut Used> {
    let before_end = slabs.range_mut(..extent.end).rev().map(|(_, used)| used);
    before_end.take_while(move |used| used.slab.end() > extent.start)
}

#[cfg(test)]
mod tests {
    use vramtrace_format::Api;

    use super::*;

    fn slab(address: u64, size: u64, is_mapping: bool) -> Slab {
        Slab { address: Address(address), size: Bytes(size), stack: StackId(1), is_mapping }
    }

    fn tensor(address: u64, size: u64, rounding_bytes: u32) -> Call {
        let address = Address(address).toggle_tensor_mark();
        Call { api: Api::TorchTensor, address, size: Bytes(size), rounding_bytes, ..Call::default() }
    }

    fn lines(cache: Cache) -> [u64; 5] {
        let largest = cache.largest_idle_block_bytes.unwrap();
        [cache.requested_bytes, cache.rounding_bytes, cache.fragmented_bytes, cache.releasable_bytes, largest]
            .map(|bytes| bytes.0)
    }

    #[test]
    fn slabs_split_into_tensors_rounding_gaps_and_empty_slabs() {
        let mut tally = SlabTally::default();
        [slab(1000, 100, false), slab(1100, 40, false)].into_iter().for_each(|slab| tally.take(slab));
        let tensors = [tensor(1000, 7, 3), tensor(1060, 20, 0)];
        tensors.iter().for_each(|tensor| tally.add(tensor));
        assert_eq!(lines(tally.cache(tensors.into_iter())), [27, 3, 70, 40, 50], "a gap ends with its slab");
        tensors.iter().for_each(|tensor| tally.remove(tensor));
        assert_eq!(lines(tally.cache([].into_iter())), [0, 0, 0, 140, 100]);
    }

    #[test]
    fn a_tensor_and_a_gap_can_span_adjacent_mappings() {
        let mut tally = SlabTally::default();
        (0..4).for_each(|page| tally.take(slab(1000 + 100 * page, 100, true)));
        let spanning = tensor(1050, 90, 10);
        tally.add(&spanning);
        assert_eq!(lines(tally.cache([spanning].into_iter())), [90, 10, 100, 200, 250]);
    }
}
