//! The one state machine over events: the live set, totals by stack, tag and step, the peak with
//! its holders, the readings, and a coarse history of each. The recorder and the analysis both run
//! it, so they cannot disagree.
//!
//! Work per event is constant. Memory follows the live blocks and the stacks, not the events.

mod backing;
mod history;
mod levels;
mod marks;
mod place;
mod readings;
mod shortage;
mod stack;
mod stacks;
mod steps;
mod tags;
mod windows;

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Call, Checkpoint, DeviceSample, Event, EventIndex, HostReading, Marks, Nanos, Note, ObjectKind,
    Place, Reading, Series, State, StepId, Summary, TagEstimate, TagId, TagSetId, Tags,
};

pub use place::PlaceTally;
pub use readings::reserved;

use steps::StepTally;

#[derive(Default)]
pub struct Tally {
    events: EventIndex,
    time: Nanos,
    init_failure: Option<Call>,
    /// Sorted by place. A process has few.
    places: Vec<PlaceTally>,
    /// The allocation of each live block. Unified addressing keeps the places apart.
    live: HashMap<Address, Call>,
    host: Series<HostReading>,
    tags: Tags,
    steps: StepTally,
    marks: Vec<Marks>,
    estimates: Vec<TagEstimate>,
}

impl Tally {
    pub fn restore(checkpoint: Checkpoint) -> Self {
        let Checkpoint { summary, live } = checkpoint;
        let mut places: Vec<_> = summary.places.into_iter().map(PlaceTally::restore).collect();
        places.sort_by_key(PlaceTally::place);
        for place in &mut places {
            let own = place.place();
            place.restore_live(live.iter().filter(|block| block.place == own));
        }
        Self {
            host: summary.host,
            tags: summary.tags,
            steps: StepTally::restore(summary.steps, &live),
            marks: summary.marks,
            estimates: summary.estimates,
            events: summary.events,
            time: summary.time,
            init_failure: summary.init_failure,
            places,
            live: live.into_iter().map(|call| (call.address, call)).collect(),
        }
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) {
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
        self.live.get(&address)
    }

    /// The allocation of each live block, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = &Call> {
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
        &self.marks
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
        self.places.iter().filter_map(PlaceTally::latest_reading)
    }

    /// The number of entries in a checkpoint, as a measure of its cost.
    pub fn checkpoint_entries(&self) -> usize {
        let states = self.marks.iter().flat_map(|marks| marks.latest.iter().chain([&marks.first]));
        let at_marks: usize = states.flat_map(|state| &state.places).map(|place| place.stacks.len()).sum();
        let in_places: usize = self.places.iter().map(PlaceTally::entries).sum();
        self.live.len()
            + self.host.kept.len()
            + self.tags.sets.len()
            + self.steps.entries()
            + at_marks
            + in_places
    }

    pub fn summary(&self) -> Summary {
        Summary {
            events: self.events,
            time: self.time,
            init_failure: self.init_failure,
            places: self
                .places
                .iter()
                .map(|place| place.summary(self.live.values().filter(|block| block.place == place.place())))
                .collect(),
            host: self.host.clone(),
            tags: self.tags.clone(),
            steps: self.steps.summary(),
            marks: self.marks.clone(),
            estimates: self.estimates.clone(),
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { summary: self.summary(), live: self.live.values().copied().collect() }
    }

    fn allocate(&mut self, call: &Call) {
        if !is_counted(call) {
            return;
        }
        if !call.result.succeeded() {
            return self.place(call.place).fail_allocation(call);
        }
        let entry = self.live.entry(call.address);
        if let Entry::Occupied(stale) = &entry {
            let stale = *stale.get();
            self.steps.free(&stale);
            let tags = members(&self.tags, stale.tags);
            place_in(&mut self.places, stale.place).retire_unmatched(&stale, tags, self.time);
        }
        let block = entry.insert_entry(*call).into_mut();
        self.steps.allocate(block);
        place_in(&mut self.places, block.place).allocate(block, members(&self.tags, block.tags), self.time);
    }

    fn free(&mut self, call: &Call) {
        if call.address.0 == 0 {
            return;
        }
        if !call.result.succeeded() {
            return self.place(call.place).fail_free(call);
        }
        let Some(block) = self.live.remove(&call.address) else {
            return self.place(call.place).count_unmatched_free();
        };
        self.steps.free(&block);
        let tags = members(&self.tags, block.tags);
        place_in(&mut self.places, block.place).free(&block, tags, call.stack, self.time);
    }

    #[cold]
    fn note(&mut self, note: &Note) {
        match note {
            Note::InitFailed(call) => _ = self.init_failure.get_or_insert(*call),
            Note::DeviceSample(sample) => self.sample(*sample),
            Note::HostSample(sample) => {
                let on_devices = self.places.iter().filter(|place| matches!(place.place(), Place::Device(_)));
                let reading = HostReading {
                    time: self.time,
                    sample: *sample,
                    device_bytes: on_devices.map(|place| place.live().bytes).sum(),
                };
                readings::append(&mut self.host, reading);
            }
            Note::TagSet { id, tags } => tags::define_set(&mut self.tags, *id, tags),
            Note::Mark { name } => {
                let state = self.state();
                marks::record(&mut self.marks, name, state);
            }
            Note::Estimate(estimate) => tags::expect(&mut self.estimates, estimate),
            Note::StepBegan(start) => self.steps.begin(start, self.time),
            Note::StepEnded { id } => {
                let escape = |block: &Call| place_in(&mut self.places, block.place).escape(block);
                self.steps.end(*id, &mut self.live, escape);
            }
            Note::Telemetry(_) | Note::Unknown => {}
        }
    }

    fn sample(&mut self, sample: DeviceSample) {
        let live_objects = ObjectKind::ALL
            .map(|kind| self.find_place(Place::Objects(kind)).map_or(0, |place| place.live().count));
        let time = self.time;
        self.place(Place::Device(sample.device)).sample(sample, live_objects, time);
    }

    fn place(&mut self, place: Place) -> &mut PlaceTally {
        place_in(&mut self.places, place)
    }
}

/// Whether an allocation counts in the figures. A request for zero bytes does not. A successful
/// import does even with size zero, which there means that its size is unknown.
#[inline]
pub fn is_counted(allocation: &Call) -> bool {
    allocation.size.0 > 0 || allocation.place == Place::Imported && allocation.result.succeeded()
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
