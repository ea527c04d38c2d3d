//! Finds the block of the driver's that a tensor lies in.

use std::collections::{BTreeMap, BTreeSet};

use vramtrace_format::{Address, Api, Call, DeviceIndex, Framework, Place, Slab};
use vramtrace_tally::Tally;

/// The addresses of the blocks on the devices, in order. It is kept only from the first tensor on.
#[derive(Default)]
pub struct DriverBlocks(Option<BTreeSet<Address>>);

impl DriverBlocks {
    /// False until there has been a tensor, and so a slab.
    #[inline]
    pub fn is_kept(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    pub fn add(&mut self, allocation: &Call) {
        if let Some(starts) = &mut self.0 {
            keep(starts, allocation);
        }
    }

    pub fn remove(&mut self, address: Address) {
        self.0.iter_mut().for_each(|starts| _ = starts.remove(&address));
    }

    /// `mappings` has the handle that is mapped at each address.
    pub fn slab_at(
        &mut self,
        address: Address,
        tally: &Tally,
        mappings: &BTreeMap<Address, Address>,
    ) -> Option<(Slab, DeviceIndex)> {
        let starts = self.0.get_or_insert_with(|| {
            tally.blocks().filter(has_device_address).map(|block| block.address).collect()
        });
        let plain = starts.range(..=address).next_back().map(|start| (*start, *start));
        let mapped = mappings.range(..=address).next_back().map(|(start, handle)| (*start, *handle));
        [plain, mapped].into_iter().flatten().find_map(|(start, key)| {
            let block = tally.block(key)?;
            let Place::Device(device) = block.place else { return None };
            let slab =
                Slab { address: start, size: block.size, stack: block.stack, is_mapping: key != start };
            (address < slab.end()).then_some((slab, device))
        })
    }
}

#[inline(never)]
fn keep(starts: &mut BTreeSet<Address>, allocation: &Call) {
    starts.extend(has_device_address(allocation).then_some(allocation.address));
}

fn has_device_address(call: &Call) -> bool {
    let has_handle = matches!(call.api, Api::MemCreate | Api::ArrayCreate);
    matches!(call.place, Place::Device(_)) && call.result.succeeded() && call.size.0 > 0 && !has_handle
}

/// A slab that a framework's heap has already.
pub struct KnownSlab {
    pub heap: Place,
    pub slab: Slab,
    pub tensors: u64,
}

/// Among the heaps of one framework, or of all.
#[inline]
pub fn known_slab(tally: &Tally, framework: Option<Framework>, address: Address) -> Option<KnownSlab> {
    tally.places().iter().rev().find_map(|heap| {
        let Place::SubAllocator(id) = heap.place() else { return None };
        Framework::with_heap(id).filter(|(own, _)| framework.is_none_or(|wanted| wanted == *own))?;
        let (slab, tensors) = heap.slabs()?.holding(address)?;
        Some(KnownSlab { heap: heap.place(), slab: *slab, tensors })
    })
}
