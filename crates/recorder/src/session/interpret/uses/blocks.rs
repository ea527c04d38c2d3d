//! The live blocks, by the addresses that they cover.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};

use vramtrace_format::{Access, Address, Api, Call, Framework, Place, Stream, ThreadId};

use crate::driver::HandleKind;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u32);

/// A block that may have gone since.
#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    pub slot: Slot,
    generation: u32,
}

#[derive(Default)]
pub struct Known {
    /// As in its allocation.
    pub key: Address,
    extent: Range<Address>,
    /// How many blocks have left its slot.
    generation: u32,
    /// The stream of its allocation, or else of its first use.
    home: (Stream, ThreadId),
    /// A bit for each [`Access`] that is told only once.
    pub told: u16,
    /// Pinned or managed memory, into which the CPU can write addresses unseen.
    pub is_open_to_host: bool,
    /// As requested, without the rounding that `extent` has.
    pub size: u64,
    /// The blocks whose addresses a kernel could have stored in it, oldest first.
    pub targets: Vec<Target>,
}

impl Known {
    pub fn was_told(&self, access: Access) -> bool {
        self.told >> access as u8 & 1 == 1
    }

    /// Whether a free on the block's own stream could overtake work on this one.
    pub fn is_stranger(&mut self, stream: Stream, thread: ThreadId) -> bool {
        if self.home.0 == Stream::NONE {
            self.home = (stream, thread);
        }
        let is_home = self.home.0 == stream && (stream != Stream::PER_THREAD || self.home.1 == thread);
        !is_home && stream != Stream::NONE
    }
}

#[derive(Default)]
pub struct Blocks {
    slots: Vec<Known>,
    vacant: Vec<Slot>,
    /// Both by the first address.
    of_driver: BTreeMap<Address, Slot>,
    tensors: BTreeMap<Address, Slot>,
}

impl Blocks {
    /// `None` for what has no address, or whose uses are not followed.
    pub fn add(&mut self, allocation: &Call) -> Option<Slot> {
        let start = start_of(allocation)?;
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Known::default());
            Slot(self.slots.len() as u32 - 1)
        });
        let size = allocation.size.0.saturating_add(allocation.rounding_bytes.into());
        self[slot] = Known {
            key: allocation.address,
            size: allocation.size.0,
            extent: start..Address(start.0.saturating_add(size)),
            generation: self[slot].generation,
            home: (allocation.stream, allocation.thread),
            is_open_to_host: allocation.place == Place::PinnedHost || allocation.api.is_managed(),
            ..Known::default()
        };
        if let Some(stale) = self.map_for(allocation).insert(start, slot) {
            self.vacate(stale);
        }
        Some(slot)
    }

    pub fn remove(&mut self, allocation: &Call) -> Option<&Known> {
        let start = start_of(allocation)?;
        let slot = self.map_for(allocation).remove(&start)?;
        self.vacate(slot);
        Some(&self[slot])
    }

    /// The tensor that `address` points into, or else the driver's block.
    pub fn at(&self, address: Address) -> Option<Slot> {
        self.find(&self.tensors, address).or_else(|| self.of_driver_at(address))
    }

    pub fn of_driver_at(&self, address: Address) -> Option<Slot> {
        self.find(&self.of_driver, address)
    }

    pub fn tensors_in(&self, slab: Slot) -> Vec<Slot> {
        self.tensors.range(self[slab].extent.clone()).map(|(_, slot)| *slot).collect()
    }

    pub fn target(&self, slot: Slot) -> Target {
        Target { slot, generation: self[slot].generation }
    }

    pub fn is_live(&self, target: Target) -> bool {
        self[target.slot].generation == target.generation
    }

    /// A pointer just past a block's end counts too, unless another block starts there.
    fn find(&self, starts: &BTreeMap<Address, Slot>, address: Address) -> Option<Slot> {
        let (_, slot) = starts.range(..=address).next_back()?;
        (address <= self[*slot].extent.end).then_some(*slot)
    }

    fn vacate(&mut self, slot: Slot) {
        self[slot].generation = self[slot].generation.wrapping_add(1);
        self.vacant.push(slot);
    }

    fn map_for(&mut self, allocation: &Call) -> &mut BTreeMap<Address, Slot> {
        if Framework::of(allocation.api).is_some() { &mut self.tensors } else { &mut self.of_driver }
    }
}

#[inline]
fn start_of(allocation: &Call) -> Option<Address> {
    match (allocation.api, allocation.place) {
        _ if !allocation.result.succeeded() || allocation.size.0 == 0 => None,
        (Api::MemHostRegister, _) => {
            Some(Address(HandleKind::RegisteredHostMemory.handle(allocation.address) as u64))
        }
        (Api::MemCreate | Api::ArrayCreate, _) => None,
        (_, Place::Device(_) | Place::PinnedHost) => Some(allocation.address),
        (api, _) => {
            Framework::of(api).filter(|framework| framework.has_uses()).map(|_| allocation.device_address())
        }
    }
}

impl Index<Slot> for Blocks {
    type Output = Known;

    fn index(&self, Slot(index): Slot) -> &Known {
        &self.slots[index as usize]
    }
}

impl IndexMut<Slot> for Blocks {
    fn index_mut(&mut self, Slot(index): Slot) -> &mut Known {
        &mut self.slots[index as usize]
    }
}
