//! Sends each event to the figures that it changes.

use vramtrace_format::{
    Address, Api, Bytes, Call, Checkpoint, CheckpointWriter, DeviceSample, Event, EventIndex, Framework,
    HeapFact, HostReading, MarkCounts, Marks, Nanos, Note, ObjectKind, OverBudget, Place, Progress, Reading,
    Series, State, StepId, StepKinds, Stretch, Summary, TagEstimate, TagId, TagSetId, Tags, Work,
};

use crate::block::{Block, BlockNumber, Change, is_counted};
use crate::code::CodeTally;
use crate::live::{LiveBlocks, Slot};
use crate::marks::MarkTally;
use crate::place::PlaceTally;
use crate::slabs::SlabTally;
use crate::steps::StepTally;
use crate::stretches::StretchTally;
use crate::{readings, tags, work};

/// A block on a device from this size on is always followed. A card has room for few, and one may be a slab.
const ALWAYS_FOLLOWED: Bytes = Bytes(1 << 20);

#[derive(Default)]
pub struct Tally {
    events: EventIndex,
    time: Nanos,
    work: Work,
    init_failure: Option<Call>,
    /// Sorted by place. A process has few.
    places: Vec<PlaceTally>,
    /// Where in `places` the latest block of a function was, by the low bits of its code.
    guesses: [u8; 32],
    /// Unified addressing keeps the places apart.
    live: LiveBlocks,
    /// By slot. Only a tally without a limit keeps them.
    numbers: Vec<BlockNumber>,
    max_blocks: Option<usize>,
    over_budget: OverBudget,
    host: Series<HostReading>,
    tags: Tags,
    steps: StepTally,
    marks: MarkTally,
    estimates: Vec<TagEstimate>,
    code: CodeTally,
    stretches: StretchTally,
}

impl Tally {
    /// A recorder's tally. Beyond `max_blocks` live blocks it only counts allocations, and it forgets the
    /// numbers of its blocks.
    pub fn with_limit(max_blocks: usize) -> Self {
        Self { max_blocks: Some(max_blocks), ..Self::default() }
    }

    pub fn restore(checkpoint: Checkpoint) -> Self {
        let Checkpoint { mut summary, live: mut calls } = checkpoint;
        work::fill_in(&mut summary);
        let mut places: Vec<_> = summary.places.into_iter().map(PlaceTally::restore).collect();
        places.sort_by_key(PlaceTally::place);
        places.iter_mut().for_each(|place| place.restart_fullest(summary.time));
        calls.sort_unstable_by_key(|call| (call.time, call.address));
        let (mut live, mut numbers) = (LiveBlocks::default(), Vec::new());
        for call in &calls {
            live.remove(call.address);
            let number = place_in(&mut places, call.place).restore_live(call);
            keep_number(&mut numbers, live.insert(call, Address(0)), number);
        }
        Self {
            max_blocks: None,
            guesses: Default::default(),
            stretches: StretchTally::starting_at(Progress {
                time: summary.time,
                events: summary.events,
                ..Progress::default()
            }),
            over_budget: summary.over_budget,
            host: summary.host,
            tags: summary.tags,
            steps: StepTally::restore(summary.steps, &live),
            marks: MarkTally::restore(summary.marks, summary.mark_counts),
            estimates: summary.estimates,
            code: CodeTally::restore(*summary.code),
            events: summary.events,
            time: summary.time,
            work: summary.work,
            init_failure: summary.init_failure,
            places,
            live,
            numbers,
        }
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) -> Change {
        match event {
            Event::Allocation(call) => self.allocate(call, Address(0)),
            Event::Free(call) => self.free(call),
            Event::Note(time, note) => self.note(*time, note),
        }
    }

    /// How many events have been applied.
    pub fn events(&self) -> EventIndex {
        self.events
    }

    /// The time of the last event.
    pub fn time(&self) -> Nanos {
        self.time
    }

    /// The allocation of the live block that starts at `address`.
    #[inline]
    pub fn block(&self, address: Address) -> Option<Call> {
        self.live.find(address).map(|slot| self.live.call(slot))
    }

    #[inline(always)]
    pub fn has_block(&self, address: Address) -> bool {
        self.live.find(address).is_some()
    }

    /// The allocation of each live block, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = Call> + Clone {
        self.live.calls()
    }

    pub fn block_count(&self) -> usize {
        self.live.count()
    }

    /// The place and number of the live block that starts at `address`.
    pub fn numbered_block(&self, address: Address) -> Option<Block> {
        self.live.find(address).map(|slot| self.numbered(slot, self.live.call(slot)))
    }

    /// In no order.
    pub fn numbered_blocks(&self) -> impl Iterator<Item = Block> {
        self.live.slots().map(|slot| self.numbered(slot, self.live.call(slot)))
    }

    /// What was given as the live block's owner, unless that was zero.
    pub fn owner(&self, address: Address) -> Option<Address> {
        Some(self.live.owner(self.live.find(address)?)).filter(|owner| owner.0 != 0)
    }

    /// The addresses of the owner's live blocks, in no order.
    pub fn owned_by(&self, owner: Address) -> impl Iterator<Item = Address> {
        let owned = self.live.slots().filter(move |slot| owner.0 != 0 && self.live.owner(*slot) == owner);
        owned.map(|slot| self.live.call(slot).address)
    }

    pub fn over_budget(&self) -> OverBudget {
        self.over_budget
    }

    /// Tells the most that was live in each place at an allocation, since the last call.
    pub fn take_highs(&mut self) -> impl Iterator<Item = (Place, Bytes)> {
        self.places.iter_mut().map(|place| (place.place(), place.take_high()))
    }

    /// The events since the last stretch in brief, if they are enough or `is_forced`.
    pub fn take_stretch(&mut self, is_forced: bool) -> Option<Stretch> {
        let StretchTally { marks, readings, .. } = self.stretches;
        let now = Progress { time: self.time, events: self.events, marks, readings };
        (is_forced || self.stretches.is_due(now)).then(|| self.stretches.take(now, &mut self.places))
    }

    /// Makes the history of each stack and tag take about half the room, from the next window on.
    pub fn coarsen_history(&mut self) {
        for place in &mut self.places {
            self.over_budget.has_coarser_history |= place.coarsen_history();
        }
    }

    pub fn places(&self) -> &[PlaceTally] {
        &self.places
    }

    #[inline]
    pub fn find_place(&self, place: Place) -> Option<&PlaceTally> {
        self.places.iter().find(|tally| tally.place() == place)
    }

    pub fn tags(&self) -> &Tags {
        &self.tags
    }

    pub fn marks(&self) -> &[Marks] {
        &self.marks.states
    }

    pub fn mark_counts(&self) -> &MarkCounts {
        &self.marks.counts
    }

    /// Whether the open `step` is `outer`, or inside it.
    pub fn is_within(&self, step: StepId, outer: StepId) -> bool {
        self.steps.is_within(step, outer)
    }

    /// Who holds what now.
    pub fn state(&self) -> State {
        let in_memory = self.places.iter().filter(|place| !matches!(place.place(), Place::Objects(_)));
        State {
            time: self.time,
            places: in_memory.map(PlaceTally::holders).collect(),
            readings: self.latest_readings().copied().collect(),
        }
    }

    /// The latest reading of each device that a ledger can be drawn from.
    pub fn latest_readings(&self) -> impl Iterator<Item = &Reading> {
        let devices = self.places.iter().filter(|place| matches!(place.place(), Place::Device(_)));
        devices.filter_map(PlaceTally::latest_reading)
    }

    pub fn latest_reading(&self, place: Place) -> Option<&Reading> {
        self.find_place(place)?.latest_reading()
    }

    /// The number of entries in a summary, as a measure of its cost.
    pub fn summary_entries(&self) -> usize {
        let in_places: usize = self.places.iter().map(PlaceTally::entries).sum();
        self.host.kept.len() + self.tags.sets.len() + self.steps.entries() + self.marks.entries() + in_places
    }

    pub fn summary(&self) -> Summary {
        self.summarise(true)
    }

    /// Leaves out what follows from the live blocks, so the time that it takes does not depend on them.
    pub fn summary_for_checkpoint(&self) -> Summary {
        self.summarise(false)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { summary: self.summary_for_checkpoint(), live: self.blocks().collect() }
    }

    /// One step of a checkpoint that is written between events. It gives `writer` what has changed since the
    /// last step, and `progress` more blocks. Once `writer` has exactly the live blocks, it returns true.
    /// Every step until then must have the same writer.
    pub fn sweep(&mut self, progress: usize, writer: &mut CheckpointWriter) -> bool {
        self.live.sweep(progress, writer)
    }

    fn summarise(&self, with_blocks: bool) -> Summary {
        Summary {
            events: self.events,
            time: self.time,
            work: self.work,
            init_failure: self.init_failure,
            places: self
                .places
                .iter()
                .map(|place| place.summary(with_blocks.then(|| blocks_in(&self.live, place.place()))))
                .collect(),
            host: self.host.clone(),
            tags: self.tags.clone(),
            steps: self.steps.summary(),
            marks: self.marks.states.clone(),
            mark_counts: self.marks.counts.clone(),
            estimates: self.estimates.clone(),
            code: Box::new(self.code.summary()),
            over_budget: self.over_budget,
        }
    }

    /// As `apply`. `owner` is anything that the caller wants to find the block by later, or zero.
    #[inline(always)]
    pub fn allocate(&mut self, call: &Call, owner: Address) -> Change {
        self.count_event(call.time);
        if !is_counted(call) {
            return Change::Nothing;
        }
        if !call.result.succeeded() {
            return self.refuse(call);
        }
        self.work.allocations = self.work.allocations.saturating_add(1);
        let replaced = if self.live.find(call.address).is_some() { self.retire(call.address) } else { None };
        if self.max_blocks.is_some_and(|max| self.live.weight() >= max) && self.leaves_unfollowed(call) {
            return Change::Unfollowed;
        }
        let (has_step, cleared) = (call.step != StepId::NONE, &mut None);
        let is_in_step = has_step && self.steps.admits(call);
        let block = if has_step != is_in_step || call.outlived != StepKinds::default() {
            let step = if is_in_step { call.step } else { StepId::NONE };
            cleared.insert(Call { step, outlived: StepKinds::default(), ..*call })
        } else {
            call
        };
        let slot = self.live.insert(block, owner);
        if is_in_step {
            self.steps.allocate(block, slot, &self.live);
        }
        let place = place_of(&mut self.places, &mut self.guesses, block);
        let number = place.take_number();
        if self.max_blocks.is_none() {
            keep_number(&mut self.numbers, slot, number);
        }
        place.allocate(block, members(&self.tags, block.tags), self.time, &self.work);
        if let (Place::SubAllocator(id), Some(_)) = (call.place, place.slabs())
            && let Some((_, device)) = Framework::with_heap(id)
        {
            self.place(Place::Device(device)).grant_from_slab(call.size);
        }
        Change::Began { number, replaced }
    }

    /// As `apply`.
    #[inline(always)]
    pub fn free(&mut self, call: &Call) -> Change {
        self.count_event(call.time);
        if call.address.0 == 0 {
            return Change::Nothing;
        }
        if !call.result.succeeded() {
            self.place(call.place).fail_free(call);
            return Change::Nothing;
        }
        let Some((slot, block)) = self.live.remove(call.address) else {
            self.place(call.place).count_unmatched_free();
            return Change::Nothing;
        };
        self.work.frees = self.work.frees.saturating_add(1);
        if block.place == Place::Objects(ObjectKind::Module) {
            self.code.unload(call.address);
        }
        self.steps.free(&block);
        let tags = members(&self.tags, block.tags);
        let place = place_of(&mut self.places, &mut self.guesses, &block);
        place.free_into_pool(&block, call, self.time);
        place.free(&block, tags, call.stack, self.time, &self.work);
        Change::Ended(self.numbered(slot, block))
    }

    /// As `apply`.
    #[cold]
    pub fn note(&mut self, time: Nanos, note: &Note) -> Change {
        self.count_event(time);
        match note {
            Note::InitFailed(call) => _ = self.init_failure.get_or_insert(*call),
            Note::DeviceSample(sample) => return self.sample(Place::Device(sample.device), *sample),
            Note::Heap { place, fact: HeapFact::Reserved(bytes) } => {
                return self.sample(*place, readings::of_cache(*bytes));
            }
            Note::Heap { place, fact: HeapFact::Segments(cache) } => self.place(*place).set_cache(*cache),
            Note::Heap { place, fact: HeapFact::FreeOnCard(bytes) } => {
                self.place(*place).expect_refusal(*bytes)
            }
            Note::Heap { place, fact: HeapFact::SlabTaken(slab) } => {
                return self.change_slabs(*place, |slabs| slabs.take(*slab));
            }
            Note::Heap { place, fact: HeapFact::SlabReturned(slab) } => {
                return self.change_slabs(*place, |slabs| slabs.give_back(slab.address));
            }
            Note::Overlap { place, below, above } => self.place(*place).bound_peak(*below, *above),
            Note::EarlierFreed { place, size } => {
                let time = self.time;
                self.place(*place).free_earlier(*size, time)
            }
            Note::HostSample(sample) => {
                let on_devices = self.places.iter().filter(|place| matches!(place.place(), Place::Device(_)));
                let reading = HostReading {
                    time: self.time,
                    sample: *sample,
                    work_ticks: self.work.ticks(),
                    device_bytes: on_devices.map(|place| place.live().bytes).sum(),
                };
                readings::append(&mut self.host, reading);
            }
            // Two threads may note their totals in either order.
            Note::Work(totals) if totals.calls() > self.work.gpu.calls() => {
                self.work.gpu = *totals;
                self.places.iter_mut().for_each(PlaceTally::notice_gpu_work);
            }
            Note::TagSet { id, tags } => tags::define_set(&mut self.tags, *id, tags),
            Note::CodeLoaded { module, fingerprint } => {
                self.block(*module).inspect(|load| self.code.identify(load, *fingerprint));
            }
            Note::LostTrack { blocks } => {
                self.over_budget.unfollowed_blocks = self.over_budget.unfollowed_blocks.max(*blocks)
            }
            Note::Mark { name } => {
                let state = self.state();
                self.marks.record(name, state);
                self.stretches.marks += 1;
            }
            Note::Estimate(estimate) => tags::expect(&mut self.estimates, estimate),
            Note::StepBegan(start) => self.steps.begin(start, self.time),
            Note::StepEnded { id } => {
                let escape = |block: &Call| place_in(&mut self.places, block.place).escape(block);
                self.steps.end(*id, &mut self.live, escape);
            }
            Note::Synchronising => self.places.iter_mut().for_each(PlaceTally::notice_wait),
            Note::Heap { fact: HeapFact::SegmentReserved(_) | HeapFact::SegmentReleased(_), .. }
            | Note::Work(_)
            | Note::Telemetry(_)
            | Note::Use(_)
            | Note::Unknown => {}
        }
        Change::Nothing
    }

    #[inline(always)]
    fn count_event(&mut self, time: Nanos) {
        self.events += EventIndex(1);
        self.time = self.time.max(time);
    }

    #[inline(always)]
    fn numbered(&self, slot: Slot, call: Call) -> Block {
        Block { call, number: self.numbers.get(slot.index()).copied().unwrap_or_default() }
    }

    #[cold]
    fn refuse(&mut self, call: &Call) -> Change {
        let live = blocks_in(&self.live, call.place);
        Change::Refused { free_on_card: place_in(&mut self.places, call.place).fail_allocation(call, live) }
    }

    /// Ends a block that must have gone, since its address was handed out again.
    #[cold]
    fn retire(&mut self, address: Address) -> Option<Block> {
        let (slot, stale) = self.live.remove(address)?;
        self.steps.free(&stale);
        let tags = members(&self.tags, stale.tags);
        place_in(&mut self.places, stale.place).retire_unmatched(&stale, tags, self.time, &self.work);
        Some(self.numbered(slot, stale))
    }

    /// Only blocks that a plain free ends are left out. Of the other kinds, the driver allows few.
    #[cold]
    fn leaves_unfollowed(&mut self, call: &Call) -> bool {
        let is_left_out = match call.api {
            Api::MemAlloc | Api::MemAllocPitch | Api::MemAllocAsync | Api::MemAllocFromPoolAsync => {
                call.size < ALWAYS_FOLLOWED
            }
            Api::MemAllocHost
            | Api::MemHostAlloc
            | Api::SubAllocate
            | Api::EventCreate
            | Api::TorchTensor => true,
            api => api.is_managed(),
        };
        if is_left_out {
            self.over_budget.unfollowed_blocks += 1;
            self.place(call.place).count_unfollowed(call);
        }
        is_left_out
    }

    fn change_slabs(&mut self, place: Place, change: impl FnOnce(&mut SlabTally)) -> Change {
        let slabs = self.place(place).slabs_mut();
        change(slabs);
        let reserved = slabs.reserved();
        self.sample(place, readings::of_cache(reserved))
    }

    fn sample(&mut self, place: Place, sample: DeviceSample) -> Change {
        let live_objects = ObjectKind::IN_READINGS
            .map(|kind| self.find_place(Place::Objects(kind)).map_or(0, |place| place.live().count));
        let modules = live_objects[ObjectKind::Module as usize];
        let code_pieces = sample
            .kernels_launched
            .map_or(0, |kernels| modules.saturating_add(self.code.loaded_kernels(kernels)));
        let time = self.time;
        if self.place(place).sample(sample, live_objects, code_pieces, time) {
            place_in(&mut self.places, place)
                .survey_pools(blocks_in(&self.live, place), self.live.count() as u64);
            self.stretches.readings += 1;
            Change::Read(place)
        } else {
            Change::Nothing
        }
    }

    fn place(&mut self, place: Place) -> &mut PlaceTally {
        place_in(&mut self.places, place)
    }
}

fn blocks_in(live: &LiveBlocks, place: Place) -> impl Iterator<Item = Call> + Clone {
    live.calls().filter(move |block| block.place == place)
}

/// Slots are first used in their order.
#[inline]
fn keep_number(numbers: &mut Vec<BlockNumber>, slot: Slot, number: BlockNumber) {
    match numbers.get_mut(slot.index()) {
        Some(kept) => *kept = number,
        None => numbers.push(number),
    }
}

#[inline(always)]
fn place_of<'a>(places: &'a mut Vec<PlaceTally>, guesses: &mut [u8; 32], block: &Call) -> &'a mut PlaceTally {
    let guess = &mut guesses[block.api as usize % 32];
    let mut index = usize::from(*guess);
    if places.get(index).is_none_or(|tally| tally.place() != block.place) {
        index = index_of(places, block.place);
        *guess = index as u8;
    }
    &mut places[index]
}

fn place_in(places: &mut Vec<PlaceTally>, place: Place) -> &mut PlaceTally {
    let index = index_of(places, place);
    &mut places[index]
}

#[inline(never)]
fn index_of(places: &mut Vec<PlaceTally>, place: Place) -> usize {
    places.iter().position(|tally| tally.place() == place).unwrap_or_else(|| add_place(places, place))
}

#[cold]
fn add_place(places: &mut Vec<PlaceTally>, place: Place) -> usize {
    let index = places.partition_point(|tally| tally.place() < place);
    places.insert(index, PlaceTally::new(place));
    index
}

#[inline(always)]
fn members(tags: &Tags, set: TagSetId) -> &[TagId] {
    if set == TagSetId::NONE { &[] } else { tags.members(set).unwrap_or_default() }
}
