//! Sends each event to the figures that it changes.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Call, Checkpoint, DeviceSample, Event, EventIndex, Framework, HeapFact, HostReading, MarkCounts,
    Marks, Nanos, Note, ObjectKind, Place, Reading, Series, State, StepId, Summary, TagEstimate, TagId,
    TagSetId, Tags, Work,
};

use crate::block::{Block, Change, is_counted};
use crate::code::CodeTally;
use crate::marks::MarkTally;
use crate::place::PlaceTally;
use crate::slabs::SlabTally;
use crate::steps::StepTally;
use crate::{readings, tags, work};

#[derive(Default)]
pub struct Tally {
    events: EventIndex,
    time: Nanos,
    work: Work,
    init_failure: Option<Call>,
    /// Sorted by place. A process has few.
    places: Vec<PlaceTally>,
    /// Unified addressing keeps the places apart.
    live: HashMap<Address, Block>,
    host: Series<HostReading>,
    tags: Tags,
    steps: StepTally,
    marks: MarkTally,
    estimates: Vec<TagEstimate>,
    code: CodeTally,
}

impl Tally {
    pub fn restore(checkpoint: Checkpoint) -> Self {
        let Checkpoint { mut summary, mut live } = checkpoint;
        work::fill_in(&mut summary);
        let mut places: Vec<_> = summary.places.into_iter().map(PlaceTally::restore).collect();
        places.sort_by_key(PlaceTally::place);
        live.sort_by_key(|call| (call.time, call.address));
        let number =
            |call: &Call| Block { call: *call, number: place_in(&mut places, call.place).restore_live(call) };
        Self {
            live: live.iter().map(number).map(|block| (block.call.address, block)).collect(),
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
        }
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) -> Change {
        self.events += EventIndex(1);
        self.time = self.time.max(event.time());
        match event {
            Event::Allocation(call) => self.allocate(call),
            Event::Free(call) => self.free(call),
            Event::Note(_, note) => self.note(note),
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
    pub fn block(&self, address: Address) -> Option<&Call> {
        self.live.get(&address).map(|block| &block.call)
    }

    /// The allocation of each live block, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = &Call> + Clone {
        self.live.values().map(|block| &block.call)
    }

    /// In no order.
    pub fn numbered_blocks(&self) -> impl Iterator<Item = &Block> {
        self.live.values()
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

    /// The number of entries in a checkpoint, as a measure of its cost.
    pub fn checkpoint_entries(&self) -> usize {
        let in_places: usize = self.places.iter().map(PlaceTally::entries).sum();
        self.live.len()
            + self.host.kept.len()
            + self.tags.sets.len()
            + self.steps.entries()
            + self.marks.entries()
            + in_places
    }

    pub fn summary(&self) -> Summary {
        Summary {
            events: self.events,
            time: self.time,
            work: self.work,
            init_failure: self.init_failure,
            places: self
                .places
                .iter()
                .map(|place| place.summary(self.blocks().filter(|block| block.place == place.place())))
                .collect(),
            host: self.host.clone(),
            tags: self.tags.clone(),
            steps: self.steps.summary(),
            marks: self.marks.states.clone(),
            mark_counts: self.marks.counts.clone(),
            estimates: self.estimates.clone(),
            code: Box::new(self.code.summary()),
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { summary: self.summary(), live: self.blocks().copied().collect() }
    }

    fn allocate(&mut self, call: &Call) -> Change {
        if !is_counted(call) {
            return Change::Nothing;
        }
        if !call.result.succeeded() {
            let live = blocks_in(&self.live, call.place);
            return Change::Refused {
                free_on_card: place_in(&mut self.places, call.place).fail_allocation(call, live),
            };
        }
        self.work.allocations = self.work.allocations.saturating_add(1);
        let (entry, mut replaced) = (self.live.entry(call.address), None);
        if let Entry::Occupied(stale) = &entry {
            let stale = &replaced.insert(*stale.get()).call;
            self.steps.free(stale);
            let tags = members(&self.tags, stale.tags);
            place_in(&mut self.places, stale.place).retire_unmatched(stale, tags, self.time, &self.work);
        }
        let place = place_in(&mut self.places, call.place);
        let number = place.take_number();
        let block = &mut entry.insert_entry(Block { call: *call, number }).into_mut().call;
        self.steps.allocate(block);
        place.allocate(block, members(&self.tags, block.tags), self.time, &self.work);
        if let (Place::SubAllocator(id), Some(_)) = (call.place, place.slabs())
            && let Some((_, device)) = Framework::with_heap(id)
        {
            self.place(Place::Device(device)).grant_from_slab(call.size);
        }
        Change::Began { number, replaced }
    }

    fn free(&mut self, call: &Call) -> Change {
        if call.address.0 == 0 {
            return Change::Nothing;
        }
        if !call.result.succeeded() {
            self.place(call.place).fail_free(call);
            return Change::Nothing;
        }
        let Some(block) = self.live.remove(&call.address) else {
            self.place(call.place).count_unmatched_free();
            return Change::Nothing;
        };
        self.work.frees = self.work.frees.saturating_add(1);
        if block.call.place == Place::Objects(ObjectKind::Module) {
            self.code.unload(call.address);
        }
        self.steps.free(&block.call);
        let tags = members(&self.tags, block.call.tags);
        let place = place_in(&mut self.places, block.call.place);
        place.free_into_pool(&block.call, call, self.time);
        place.free(&block.call, tags, call.stack, self.time, &self.work);
        Change::Ended(block)
    }

    #[cold]
    fn note(&mut self, note: &Note) -> Change {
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
            Note::Work(totals) if totals.calls() > self.work.gpu.calls() => self.work.gpu = *totals,
            Note::TagSet { id, tags } => tags::define_set(&mut self.tags, *id, tags),
            Note::CodeLoaded { module, fingerprint } => {
                self.live.get(module).inspect(|load| self.code.identify(&load.call, *fingerprint));
            }
            Note::Mark { name } => {
                let state = self.state();
                self.marks.record(name, state);
            }
            Note::Estimate(estimate) => tags::expect(&mut self.estimates, estimate),
            Note::StepBegan(start) => self.steps.begin(start, self.time),
            Note::StepEnded { id } => {
                let escape = |block: &Call| place_in(&mut self.places, block.place).escape(block);
                self.steps.end(*id, &mut self.live, escape);
            }
            Note::Work(_) | Note::Telemetry(_) | Note::Unknown => {}
        }
        Change::Nothing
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
                .survey_pools(blocks_in(&self.live, place), self.live.len() as u64);
            Change::Read(place)
        } else {
            Change::Nothing
        }
    }

    fn place(&mut self, place: Place) -> &mut PlaceTally {
        place_in(&mut self.places, place)
    }
}

fn blocks_in(live: &HashMap<Address, Block>, place: Place) -> impl Iterator<Item = &Call> + Clone {
    live.values().map(|block| &block.call).filter(move |block| block.place == place)
}

#[inline]
fn place_in(places: &mut Vec<PlaceTally>, place: Place) -> &mut PlaceTally {
    let index =
        places.iter().position(|tally| tally.place() == place).unwrap_or_else(|| add_place(places, place));
    &mut places[index]
}

#[cold]
fn add_place(places: &mut Vec<PlaceTally>, place: Place) -> usize {
    let index = places.partition_point(|tally| tally.place() < place);
    places.insert(index, PlaceTally::new(place));
    index
}

#[inline]
fn members(tags: &Tags, set: TagSetId) -> &[TagId] {
    if set == TagSetId::NONE { &[] } else { tags.members(set).unwrap_or_default() }
}
