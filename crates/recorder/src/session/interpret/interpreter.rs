//! Works out which blocks each call made or ended. Most calls name their block. Others end blocks
//! that they do not name, or name one without ending it.

mod earlier;
mod graphs;
mod owners;
mod tensors;
mod uses;
mod virtual_memory;

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Api, Bytes, Call, Encoder, Framework, Nanos, Note, ObjectKind, PackedRun, Place, StackId,
    StepId, TagSetId, TimeRounder,
};
use vramtrace_tally::{Change, Tally, is_counted};

use super::contexts::Contexts;
use super::empty_blocks::EmptyBlocks;
use super::observer::Observer;
use super::overlaps::Overlaps;
use super::slabs::DriverBlocks;
use super::unfollowed::Unfollowed;
use super::uses::UseFinder;
use crate::driver::coverage;
use crate::labels::tags;
use crate::session::intake::RawCall;

/// One call can end millions of blocks. Their events are then encoded this many at a time.
const MAX_UNENCODED_EVENTS: usize = 1 << 17;

#[derive(Default)]
pub struct Interpreter {
    /// It also keeps the context of each block that goes when its context does, as the block's owner.
    tally: Tally,
    times: TimeRounder,
    observer: Observer,
    pub(super) overlaps: Overlaps,
    unwritten: PackedRun,
    /// Chunks of events that come before `unwritten`.
    encoded: Vec<u8>,
    unfollowed: Unfollowed,
    empty_blocks: EmptyBlocks,
    contexts: Contexts,
    /// For virtual memory and imports: the references and mappings beyond the first.
    extra_references: HashMap<Address, u64>,
    /// The handle that is mapped at each address.
    mappings: BTreeMap<Address, Address>,
    /// At how many addresses each handle is mapped.
    mapping_counts: HashMap<Address, u64>,
    /// The allocations and frees in each graph, and in each executable made from one.
    nodes: HashMap<Address, Vec<Call>>,
    driver_blocks: DriverBlocks,
    /// Where the driver last refused an allocation.
    last_refusal: Place,
    /// Only if uses are recorded.
    uses: Option<Box<UseFinder>>,
    /// The process had blocks before the recording.
    is_joined: bool,
}

impl Interpreter {
    pub fn new(max_blocks: usize, finds_uses: bool, is_joined: bool) -> Self {
        Self {
            tally: Tally::with_limit(max_blocks),
            uses: finds_uses.then(Box::default),
            is_joined,
            ..Self::default()
        }
    }

    pub fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    pub fn observer(&mut self) -> (&mut Observer, &Tally) {
        self.observer.catch_up(&mut self.tally);
        (&mut self.observer, &self.tally)
    }

    pub fn unwritten_count(&self) -> usize {
        self.unwritten.count()
    }

    /// Moves the events since the last call into `run`, and reuses the buffers of `run` for the next events.
    /// Returns those of them that come first and are encoded already.
    pub fn swap_unwritten(&mut self, run: &mut PackedRun) -> Vec<u8> {
        run.restart(self.tally.events());
        std::mem::swap(&mut self.unwritten, run);
        std::mem::take(&mut self.encoded)
    }

    pub fn note(&mut self, time: Nanos, mut note: Note) {
        if let Note::StepBegan(start) = &note {
            self.define_tags(start.tags, time);
        }
        if let Note::DeviceSample(sample) = &mut note {
            self.contexts.count_in(sample);
        }
        let time = self.times.round(time);
        self.tally.note(time, &note);
        self.unwritten.note(time, &note);
    }

    /// Notes which peaks are only bounded, or unknown. Once for a batch of entries, as that may change with each.
    pub fn note_inexact_peaks(&mut self) {
        while let Some(note) = self.overlaps.next_note().or_else(|| self.unfollowed.next_note()) {
            self.note(Nanos(0), note);
        }
    }

    /// A call that takes effect by the time that it returns.
    #[inline(always)]
    pub fn acquire(&mut self, raw: &mut RawCall) {
        let is_common =
            matches!(raw.call.api, Api::MemAlloc | Api::MemAllocAsync | Api::EventCreate | Api::SubAllocate);
        if is_common && raw.call.result.succeeded() && raw.call.size.0 > 0 {
            let owner = self.owner_of(raw);
            self.add_block(&mut raw.call, owner);
        } else {
            self.acquire_any(*raw);
        }
    }

    #[inline(never)]
    fn acquire_any(&mut self, raw: RawCall) {
        let RawCall { call, related, context_place, .. } = raw;
        if let Some(framework) = Framework::of(call.api) {
            return self.acquire_tensor(framework, raw);
        } else if !call.result.succeeded() {
            self.last_refusal = call.place;
            return self.allocate(call);
        }
        match call.api {
            Api::CtxCreate => self.add_context(call, call.address, context_place, false),
            Api::DevicePrimaryCtxRetain => self.add_context(call, call.address, context_place, true),
            Api::MemMap => self.map(call, related),
            Api::MemRetainAllocationHandle | Api::IpcOpenMemHandle if self.tally.has_block(call.address) => {
                *self.extra_references.entry(call.address).or_default() += 1;
            }
            Api::MemRetainAllocationHandle => {}
            Api::GraphAddMemAllocNode | Api::GraphAddMemFreeNode => {
                self.nodes.entry(related).or_default().push(call)
            }
            Api::GraphLaunch => {
                self.find_uses(&call, |finder| finder.launch_graph(call.address));
                self.launch(&call)
            }
            Api::GraphInstantiate | Api::GraphExecUpdate => {
                let nodes = self.nodes.get(&related).cloned().unwrap_or_default();
                self.nodes.insert(call.address, nodes);
                self.uses.iter_mut().for_each(|finder| finder.instantiate(call.address, related));
                if call.api == Api::GraphInstantiate {
                    self.allocate(call);
                }
            }
            _ if !is_counted(&call) => {
                if call.address != Address(0) {
                    self.empty_blocks.add(&call, self.tally.has_block(call.address));
                }
                self.allocate(call);
            }
            _ => {
                if call.api == Api::GreenCtxCreate {
                    self.contexts.add_green(call.address, related);
                }
                let owner = self.owner_of(&raw);
                self.allocate_owned(call, owner);
            }
        }
    }

    /// A call that may take effect as soon as it is made.
    #[inline(always)]
    pub fn release(&mut self, raw: &mut RawCall) {
        let is_common = match raw.call.api {
            Api::MemFree | Api::MemFreeAsync | Api::SubFree => self.empty_blocks.is_empty(),
            Api::EventDestroy => self.may_be_live(raw.call.address),
            _ => false,
        };
        if is_common && raw.call.result.succeeded() && !self.driver_blocks.is_kept() && !self.is_joined {
            self.end_block(&mut raw.call);
        } else {
            self.release_any(*raw);
        }
    }

    #[inline(never)]
    pub fn release_any(&mut self, raw: RawCall) {
        let call = raw.call;
        let frees_memory =
            matches!(call.api, Api::MemFree | Api::MemFreeAsync | Api::MemFreeHost | Api::SubFree);
        match call.api {
            _ if frees_memory && call.result.succeeded() && self.free_empty_block(call.address) => {}
            _ if self.is_joined && self.free_earlier(&call) => {}
            _ if frees_memory => self.free(call),
            api if Framework::of(api).is_some() => self.free_tensor(call),
            _ if !call.result.succeeded() => {
                if self
                    .tally
                    .block(call.address)
                    .is_some_and(|block| !matches!(block.place, Place::Objects(_)))
                {
                    self.free(call);
                }
            }
            Api::EventDestroy if self.may_be_live(call.address) => self.free(call),
            Api::CtxDestroy | Api::DevicePrimaryCtxRelease | Api::DevicePrimaryCtxReset => {
                for context in self.contexts.ended_by(&raw) {
                    self.end_context(context, &call);
                }
            }
            Api::SubAllocatorDrop => {
                self.empty_blocks.free_all_in(call.place);
                let blocks = self.tally.blocks().filter(|block| block.place == call.place);
                let addresses = blocks.map(|block| block.address).collect();
                self.free_all(addresses, &Call { stack: StackId::UNKNOWN, ..call });
            }
            Api::MemUnmap => self.unmap(call),
            Api::MemRelease => self.release_handle(call),
            _ => {
                self.nodes.remove(&call.address);
                self.uses.iter_mut().for_each(|finder| finder.forget_graph(call.address));
                self.drop_reference(call);
            }
        }
    }

    /// Whether the success of `acquisition` proves that `release` has taken effect, although `release`
    /// has not returned.
    pub fn has_evidently_happened(&self, release: &RawCall, acquisition: &Call) -> bool {
        let end = |call: &Call| call.address.0.saturating_add(call.size.0.max(1));
        let overlaps =
            |block: Call| block.address.0 < end(acquisition) && acquisition.address.0 < end(&block);
        match release.call.api {
            _ if !acquisition.result.succeeded() => false,
            Api::CtxDestroy | Api::DevicePrimaryCtxRelease | Api::DevicePrimaryCtxReset => {
                let owner = self.tally.owner(acquisition.address);
                owner.is_some_and(|owner| self.contexts.ended_by(release).contains(&owner))
            }
            Api::MemFree | Api::MemFreeAsync | Api::MemFreeHost => {
                let is_reused = (self.unfollowed.may_be_live() || self.is_joined)
                    && release.call.address == acquisition.address;
                self.tally.block(release.call.address).map_or(is_reused, overlaps)
            }
            Api::MemUnmap => {
                let mut unmapped = self.mappings.range(release.call.address..Address(end(&release.call)));
                unmapped.any(|(address, handle)| match acquisition.api {
                    Api::MemMap => *address == acquisition.address,
                    api => api == Api::MemCreate && *handle == acquisition.address,
                })
            }
            _ => {
                let only_refers =
                    matches!(acquisition.api, Api::MemRetainAllocationHandle | Api::GraphLaunch);
                release.call.address == acquisition.address && !only_refers
            }
        }
    }

    /// For a call that ends blocks without naming them.
    fn free_all(&mut self, mut addresses: Vec<Address>, call: &Call) {
        if self.unfollowed.may_be_live() {
            self.note(call.time, Note::LostTrack { blocks: self.unfollowed.count() });
        }
        addresses.sort_unstable();
        for address in addresses {
            self.extra_references.remove(&address);
            self.free(Call { address, ..*call });
            // After an error the events stay, and the collector meets the same error.
            if self.unwritten.count() == MAX_UNENCODED_EVENTS
                && Encoder::default()
                    .encode_packed(coverage::source(), &self.unwritten, &mut self.encoded)
                    .is_ok()
            {
                self.unwritten.restart(self.tally.events());
            }
        }
    }

    #[inline(always)]
    fn may_be_live(&self, address: Address) -> bool {
        self.tally.has_block(address) || self.unfollowed.may_be_live()
    }

    /// Ignores objects whose creation was not seen, such as the CUDA runtime's own modules.
    fn drop_reference(&mut self, call: Call) {
        match self.extra_references.remove(&call.address) {
            Some(1) => {}
            Some(extra) => _ = self.extra_references.insert(call.address, extra - 1),
            None if self.tally.has_block(call.address) => self.free(call),
            None => _ = self.free_empty_block(call.address),
        }
    }

    /// False if the newest block at `address` is not an empty one.
    #[inline]
    fn free_empty_block(&mut self, address: Address) -> bool {
        self.empty_blocks.free(address, || self.tally.has_block(address))
    }

    /// Writes a set of tags at its first use, so that unused sets stay out of the file.
    #[inline(always)]
    fn define_tags(&mut self, id: TagSetId, time: Nanos) {
        if id != TagSetId::NONE && self.tally.tags().members(id).is_none() {
            self.note(time, Note::TagSet { id, tags: tags::describe(id) });
        }
    }

    fn allocate(&mut self, call: Call) {
        self.allocate_owned(call, Address(0));
    }

    #[inline(never)]
    fn allocate_owned(&mut self, mut call: Call, owner: Address) {
        self.add_block(&mut call, owner);
    }

    #[inline(always)]
    fn add_block(&mut self, call: &mut Call, owner: Address) {
        self.define_tags(call.tags, call.time);
        call.time = self.times.round(call.time);
        self.unwritten.allocation(call);
        self.unfollowed.witness(call);
        if let Change::Unfollowed = self.tally.allocate(call, owner) {
            return self.unfollowed.add(call.address);
        }
        self.driver_blocks.add(call);
        self.overlaps.allocated(call);
        self.observer.allocated(call, &self.tally);
        if self.uses.is_some() {
            self.find_uses(call, |finder| finder.add(call));
        }
    }

    #[inline(never)]
    fn free(&mut self, mut call: Call) {
        let block = self.tally.block(call.address);
        (call.place, call.size) = block.map_or((call.place, Bytes(0)), |block| (block.place, block.size));
        if call.result.succeeded() {
            if call.place == Place::Objects(ObjectKind::GreenContext) {
                self.contexts.remove_green(call.address);
            }
            if self.driver_blocks.is_kept() && matches!(call.place, Place::Device(_)) {
                self.driver_blocks.remove(call.address);
                self.return_slab(call.address, &call);
            }
        }
        self.end_block(&mut call);
    }

    /// For a free that changes nothing but the tally.
    #[inline(always)]
    fn end_block(&mut self, call: &mut Call) {
        (call.time, call.tags, call.step) = (self.times.round(call.time), TagSetId::NONE, StepId::NONE);
        self.unfollowed.witness(call);
        match self.tally.free(call) {
            Change::Ended(block) => {
                (call.place, call.size) = (block.call.place, block.call.size);
                self.uses.iter_mut().for_each(|finder| finder.remove(&block.call));
            }
            _ if !call.result.succeeded() => {}
            _ => {
                call.size = Bytes(0);
                self.unfollowed.free(call.address);
            }
        }
        self.overlaps.freed(call);
        self.observer.freed(call);
        self.unwritten.free(call);
    }
}

#[cfg(test)]
mod tests {
    use vramtrace_format::{DeviceIndex, SubAllocatorId};

    use super::*;

    const PAGES: Place = Place::SubAllocator(SubAllocatorId(0));
    const GPU: Place = Place::Device(DeviceIndex(0));
    const FREE: Option<u64> = None;

    fn raw(api: Api, place: Place, size: u64) -> RawCall {
        let call = Call { api, place, address: Address(4096), size: Bytes(size), ..Call::default() };
        RawCall { call, ..RawCall::default() }
    }

    fn unmatched_calls(interpreter: &Interpreter) -> u64 {
        let places = interpreter.tally.summary().places;
        places.iter().map(|place| place.unmatched_frees + place.unmatched_allocations).sum()
    }

    /// Allocates these sizes and frees, all at one address. Returns the live bytes after each call,
    /// and the number of unmatched calls.
    fn replay(place: Place, [allocate, free]: [Api; 2], calls: &[Option<u64>]) -> (Vec<u64>, u64) {
        let mut interpreter = Interpreter::default();
        let live_after = |size: &Option<u64>| {
            match size {
                Some(size) => interpreter.acquire(&mut raw(allocate, place, *size)),
                None => interpreter.release(&mut raw(free, place, 0)),
            }
            interpreter.tally.blocks().map(|block| block.size.0).sum()
        };
        (calls.iter().map(live_after).collect(), unmatched_calls(&interpreter))
    }

    #[test]
    fn the_free_of_an_empty_block_is_matched_and_spares_a_real_block_at_its_address() {
        for (place, apis) in [
            (PAGES, [Api::SubAllocate, Api::SubFree]),
            (GPU, [Api::MemAllocAsync, Api::MemFreeAsync]),
            (Place::PinnedHost, [Api::MemHostAlloc, Api::MemFreeHost]),
        ] {
            let replay = |calls: &[Option<u64>]| replay(place, apis, calls);
            assert_eq!(replay(&[Some(0), Some(0), FREE, FREE]), (vec![0; 4], 0));
            assert_eq!(replay(&[Some(9), Some(0), FREE, FREE]), (vec![9, 9, 9, 0], 0));
            assert_eq!(replay(&[Some(0), Some(9), FREE, FREE]), (vec![0, 9, 0, 0], 0));
            assert_eq!(replay(&[Some(0), Some(9), Some(0), FREE, FREE, FREE]), (vec![0, 9, 9, 9, 0, 0], 0));
            assert_eq!(replay(&[Some(0), FREE, FREE]).1, 1, "a double free still shows");
        }
    }

    #[test]
    fn empty_blocks_end_with_their_sub_allocator() {
        let mut interpreter = Interpreter::default();
        interpreter.acquire(&mut raw(Api::SubAllocate, PAGES, 0));
        interpreter.release(&mut raw(Api::SubAllocatorDrop, PAGES, 0));
        interpreter.release(&mut raw(Api::SubFree, PAGES, 0));
        assert_eq!(unmatched_calls(&interpreter), 1);
    }

    #[test]
    fn an_import_of_unknown_size_is_live_until_it_is_freed_or_its_context_ends() {
        let context = Address(77);
        let destroy_context = Call { api: Api::CtxDestroy, address: context, ..Call::default() };
        for (import, end) in [
            (Api::IpcOpenMemHandle, raw(Api::IpcCloseMemHandle, Place::Unknown, 0)),
            (Api::MemPoolImportPointer, raw(Api::MemFreeAsync, Place::Unknown, 0)),
            (Api::ExternalMemoryGetMappedBuffer, raw(Api::MemFree, Place::Unknown, 0)),
            (Api::IpcOpenMemHandle, RawCall { call: destroy_context, ..RawCall::default() }),
        ] {
            let mut interpreter = Interpreter::default();
            let imported = |interpreter: &Interpreter| {
                let live = interpreter.tally.find_place(Place::Imported).unwrap().live();
                (live.count, live.bytes.0)
            };
            interpreter.acquire(&mut RawCall { related: context, ..raw(import, Place::Imported, 0) });
            assert_eq!(imported(&interpreter), (1, 0));
            interpreter.release(&mut { end });
            assert_eq!((imported(&interpreter), unmatched_calls(&interpreter)), ((0, 0), 0));
        }
    }
}
