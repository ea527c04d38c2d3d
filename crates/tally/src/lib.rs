//! The one state machine over events: the live set, totals by stack, the peak with its holders,
//! the readings, and a coarse history of each. The recorder and the analysis both run it, so they cannot disagree.
//!
//! Work per event is constant. Memory follows the live blocks and the stacks, not the events.

mod backing;
mod history;
mod place;
mod readings;
mod shortage;
mod stack;
mod windows;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Call, Checkpoint, DeviceSample, Event, EventIndex, HostReading, Nanos, Note, ObjectKind, Place,
    Reading, Series, Summary,
};

pub use readings::reserved;

use place::PlaceTally;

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
}

impl Tally {
    pub fn restore(checkpoint: Checkpoint) -> Self {
        let Checkpoint { summary, live } = checkpoint;
        let mut places: Vec<_> = summary.places.into_iter().map(PlaceTally::restore).collect();
        places.sort_by_key(PlaceTally::place);
        for place in &mut places {
            let own = place.place();
            place.restore_backing(live.iter().filter(|block| block.place == own));
        }
        Self {
            host: summary.host,
            events: summary.events,
            time: summary.time,
            init_failure: summary.init_failure,
            places,
            live: live.into_iter().map(|call| (call.address, call)).collect(),
        }
    }

    pub fn apply(&mut self, event: &Event) {
        self.events += EventIndex(1);
        self.time = self.time.max(event.time());
        match event {
            Event::Allocation(call) => self.allocate(call),
            Event::Free(call) => self.free(call),
            Event::Note(_, note) => match **note {
                Note::InitFailed(call) => _ = self.init_failure.get_or_insert(call),
                Note::DeviceSample(sample) => self.sample(sample),
                Note::HostSample(sample) => {
                    let on_devices =
                        self.places.iter().filter(|place| matches!(place.place(), Place::Device(_)));
                    let reading = HostReading {
                        time: self.time,
                        sample,
                        device_bytes: on_devices.map(|place| place.live().bytes).sum(),
                    };
                    readings::append(&mut self.host, reading);
                }
                Note::Unknown => {}
            },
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

    /// The latest reading of each device that a ledger can be drawn from.
    pub fn latest_readings(&self) -> impl Iterator<Item = &Reading> {
        self.places.iter().filter_map(PlaceTally::latest_reading)
    }

    /// The number of entries in a checkpoint, as a measure of its cost.
    pub fn checkpoint_entries(&self) -> usize {
        self.live.len() + self.host.kept.len() + self.places.iter().map(PlaceTally::entries).sum::<usize>()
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
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { summary: self.summary(), live: self.live.values().copied().collect() }
    }

    fn allocate(&mut self, call: &Call) {
        if call.size.0 == 0 {
            return;
        }
        if !call.result.succeeded() {
            return self.place(call.place).fail_allocation(call);
        }
        let time = self.time;
        if let Some(stale) = self.live.insert(call.address, *call) {
            self.place(stale.place).retire_unmatched(&stale, time);
        }
        self.place(call.place).allocate(call, time);
    }

    fn free(&mut self, call: &Call) {
        if call.address.0 == 0 {
            return;
        }
        if !call.result.succeeded() {
            return self.place(call.place).fail_free(call);
        }
        let time = self.time;
        match self.live.remove(&call.address) {
            Some(block) => self.place(block.place).free(&block, call.stack, time),
            None => self.place(call.place).count_unmatched_free(),
        }
    }

    fn sample(&mut self, sample: DeviceSample) {
        let live_objects = ObjectKind::ALL.map(|kind| {
            let place = self.places.iter().find(|place| place.place() == Place::Objects(kind));
            place.map_or(0, |place| place.live().count)
        });
        let time = self.time;
        self.place(Place::Device(sample.device)).sample(sample, live_objects, time);
    }

    fn place(&mut self, place: Place) -> &mut PlaceTally {
        let index = self.places.binary_search_by_key(&place, PlaceTally::place).unwrap_or_else(|index| {
            self.places.insert(index, PlaceTally::new(place));
            index
        });
        &mut self.places[index]
    }
}
