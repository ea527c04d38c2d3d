//! The live blocks, in about 52 bytes each.
//!
//! Records lie in pages and never move, and the index over them grows by one bucket at a time. So growth
//! neither needs the memory twice nor takes a long pause.

mod origins;
mod slot;
mod sweep;

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use vramtrace_format::{Address, Bytes, Call, CheckpointWriter, Nanos, StackId, StepId, StepKinds, ThreadId};

use origins::{Origin, OriginId, Origins};
pub use slot::Slot;
use sweep::Sweep;

const PAGE_RECORDS: usize = 256;
/// Up to this many buckets, most are kept empty, which makes a search quick.
const SPARSE_BUCKETS: usize = 1 << 15;
const SPARSENESS: usize = 8;
const FIRST_BUCKETS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Record {
    address: Address,
    size: Bytes,
    time: Nanos,
    stack: StackId,
    thread: ThreadId,
    step: StepId,
    rounding_bytes: u32,
    origin: OriginId,
    /// In its bucket, or among the vacant records.
    next: Slot,
}

const _: () = assert!(size_of::<Record>() == 48);

pub struct LiveBlocks {
    pages: Vec<Box<[Record; PAGE_RECORDS]>>,
    /// One bit for each slot.
    occupied: Vec<u64>,
    first_vacant: Slot,
    count: usize,
    /// Linear hashing: a hash's bits in `mask` name its bucket, or one bit fewer if that is yet to be added.
    buckets: Vec<Slot>,
    mask: usize,
    hasher: RandomState,
    origins: Origins,
    sweep: Option<Box<Sweep>>,
}

impl Default for LiveBlocks {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            occupied: Vec::new(),
            first_vacant: Slot::NONE,
            count: 0,
            buckets: vec![Slot::NONE; FIRST_BUCKETS],
            mask: FIRST_BUCKETS - 1,
            hasher: RandomState::default(),
            origins: Origins::default(),
            sweep: None,
        }
    }
}

impl LiveBlocks {
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The count, plus as many blocks as would fit in the memory that their origins take.
    #[inline]
    pub fn weight(&self) -> usize {
        self.count + 3 * self.origins.count()
    }

    #[inline(always)]
    pub fn find(&self, address: Address) -> Option<Slot> {
        let mut slot = self.buckets[self.bucket_of(address)];
        while slot != Slot::NONE && self.record(slot).address != address {
            slot = self.record(slot).next;
        }
        (slot != Slot::NONE).then_some(slot)
    }

    /// The block's allocation.
    #[inline(always)]
    pub fn call(&self, slot: Slot) -> Call {
        let Record { address, size, time, stack, thread, step, rounding_bytes, origin, .. } =
            *self.record(slot);
        let Origin { stream, place, tags, outlived, api, .. } = *self.origins.get(origin);
        Call {
            time,
            thread,
            stack,
            api,
            place,
            stream,
            address,
            size,
            tags,
            step,
            outlived,
            rounding_bytes,
            ..Call::default()
        }
    }

    pub fn owner(&self, slot: Slot) -> Address {
        self.origins.get(self.record(slot).origin).owner
    }

    /// False if the slot's block has ended meanwhile, and no other of that step has taken its place.
    pub fn is_in_step(&self, slot: Slot, step: StepId) -> bool {
        let (word, bit) = slot.bit();
        self.occupied[word] & bit != 0 && self.record(slot).step == step
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone {
        self.occupied.iter().enumerate().flat_map(|(word, bits)| Slot::all_in(word, *bits))
    }

    pub fn calls(&self) -> impl Iterator<Item = Call> + Clone {
        self.slots().map(|slot| self.call(slot))
    }

    /// No block may be live at the call's address.
    #[inline(always)]
    pub fn insert(&mut self, call: &Call, owner: Address) -> Slot {
        if self.first_vacant == Slot::NONE {
            self.add_page();
        }
        if self.buckets.len() <= self.count.max(SPARSE_BUCKETS.min(self.count * SPARSENESS)) {
            self.add_buckets();
        }
        let Call {
            time,
            thread,
            stack,
            api,
            place,
            stream,
            address,
            size,
            tags,
            step,
            outlived,
            rounding_bytes,
            ..
        } = *call;
        let origin = self.origins.take(Origin { stream, owner, place, tags, outlived, api });
        let (slot, bucket) = (self.first_vacant, self.bucket_of(address));
        let next = std::mem::replace(&mut self.buckets[bucket], slot);
        let record = Record { address, size, time, stack, thread, step, rounding_bytes, origin, next };
        self.first_vacant = std::mem::replace(self.record_mut(slot), record).next;
        let (word, bit) = slot.bit();
        self.occupied[word] |= bit;
        self.count += 1;
        slot
    }

    #[inline(always)]
    pub fn remove(&mut self, address: Address) -> Option<(Slot, Call)> {
        let bucket = self.bucket_of(address);
        let (mut previous, mut slot) = (Slot::NONE, self.buckets[bucket]);
        while slot != Slot::NONE && self.record(slot).address != address {
            (previous, slot) = (slot, self.record(slot).next);
        }
        if slot == Slot::NONE {
            return None;
        }
        let (call, vacant) = (self.call(slot), std::mem::replace(&mut self.first_vacant, slot));
        let record = self.record_mut(slot);
        let (next, origin) = (std::mem::replace(&mut record.next, vacant), record.origin);
        match previous {
            Slot::NONE => self.buckets[bucket] = next,
            _ => self.record_mut(previous).next = next,
        }
        self.origins.give_back(origin);
        let (word, bit) = slot.bit();
        self.occupied[word] &= !bit;
        self.count -= 1;
        if let Some(sweep) = &mut self.sweep {
            sweep.take_back(slot, address);
        }
        Some((slot, call))
    }

    pub fn relabel(&mut self, slot: Slot, step: StepId, outlived: StepKinds) {
        let Record { origin: old, address, .. } = *self.record(slot);
        let origin = self.origins.take(Origin { outlived, ..*self.origins.get(old) });
        self.origins.give_back(old);
        let record = self.record_mut(slot);
        (record.step, record.origin) = (step, origin);
        if let Some(sweep) = &mut self.sweep {
            sweep.take_back(slot, address);
        }
    }

    /// See [`crate::Tally::sweep`]. True once `writer` has exactly the live blocks.
    pub fn sweep(&mut self, progress: usize, writer: &mut CheckpointWriter) -> bool {
        let mut sweep = self.sweep.take().unwrap_or_default();
        let is_done = sweep.advance(&self.occupied, self.count, |slot| self.call(slot), progress, writer);
        self.sweep = (!is_done).then_some(sweep);
        is_done
    }

    #[inline(always)]
    fn bucket_of(&self, address: Address) -> usize {
        let bucket = self.hasher.hash_one(address.0) as usize & self.mask;
        std::hint::select_unpredictable(bucket < self.buckets.len(), bucket, bucket & self.mask >> 1)
    }

    #[inline(always)]
    fn record(&self, slot: Slot) -> &Record {
        &self.pages[slot.index() / PAGE_RECORDS][slot.index() % PAGE_RECORDS]
    }

    #[inline(always)]
    fn record_mut(&mut self, slot: Slot) -> &mut Record {
        &mut self.pages[slot.index() / PAGE_RECORDS][slot.index() % PAGE_RECORDS]
    }

    #[cold]
    fn add_page(&mut self) {
        let first = u32::try_from(self.pages.len() * PAGE_RECORDS).expect("2^32 blocks fit in no memory");
        let mut page = Box::new([Record::default(); PAGE_RECORDS]);
        for (offset, record) in page.iter_mut().enumerate().rev() {
            record.next = std::mem::replace(&mut self.first_vacant, Slot(first + offset as u32));
        }
        self.pages.push(page);
        self.occupied.resize(self.pages.len() * PAGE_RECORDS / 64, 0);
    }

    /// Each new bucket takes its blocks from one old bucket.
    #[cold]
    fn add_buckets(&mut self) {
        for _ in 0..SPARSENESS {
            let new = self.buckets.len();
            self.buckets.push(Slot::NONE);
            self.mask |= new;
            let mut slot = std::mem::replace(&mut self.buckets[new & self.mask >> 1], Slot::NONE);
            while slot != Slot::NONE {
                let bucket = self.bucket_of(self.record(slot).address);
                let next = std::mem::replace(&mut self.buckets[bucket], slot);
                slot = std::mem::replace(&mut self.record_mut(slot).next, next);
            }
        }
    }
}
