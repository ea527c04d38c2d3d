//! Plays the devices' traces side by side, as the items of a snapshot. Each device's tensors are a
//! heap of PyTorch's, and the driver's blocks around them are not seen.

use std::iter::Peekable;
use std::vec::IntoIter;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Api, Bytes, Cache, Call, CallResult, Chunk, Clock, Coverage, Definitions, DeviceIndex, End,
    Event, EventIndex, EventRun, Framework, HeapFact, Holding, Item, JoinedHeap, Nanos, Note, Place, Process,
    Provenance, SlabSet, Source, StackId, SubAllocator, SubAllocatorId,
};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted};

use super::labels::Labels;
use super::parse::Snapshot;
use super::rewind::{rewind, segment_of};
use super::{Action, Annotation, Entry, UNKNOWN_FREE};

const EVENTS_PER_RUN: usize = 1 << 14;
const NANOS_PER_MICRO: u64 = 1000;
/// An earlier time is counted from the start of something, and not from 1970.
const MIN_UNIX_MICROS: u64 = 1_000_000_000_000_000;

pub fn items(snapshot: Snapshot) -> impl Iterator<Item = Item> {
    let Snapshot { source, clock, .. } = snapshot;
    let stamps = snapshot
        .devices
        .iter()
        .filter_map(|device| device.entries.iter().map(|entry| entry.stamp).find(|stamp| *stamp > 0));
    let origin = stamps.min().filter(|_| clock.is_time()).unwrap_or(0);
    let mut player = Player {
        source,
        origin,
        lanes: Vec::new(),
        annotations: snapshot.annotations.into_iter().peekable(),
        labels: snapshot.labels,
        owners: HashMap::default(),
        time: Nanos(0),
        events: Vec::new(),
        count: EventIndex(0),
        unnamed: Holding::default(),
        coverage: Coverage {
            clock,
            sees_driver: false,
            was_incomplete: snapshot.was_incomplete,
            ..Coverage::default()
        },
        notes: Vec::new(),
    };
    let mut sub_allocators = Vec::new();
    for (mut device, index) in snapshot.devices.into_iter().zip(0..=u8::MAX) {
        sub_allocators.push(SubAllocator {
            id: SubAllocatorId(index),
            name: "pytorch".to_owned(),
            framework: Some(Framework::PyTorch),
            device: Some(DeviceIndex(index.into())),
        });
        let rewound = rewind(&mut device, snapshot.has_final_state);
        let is_call = |entry: &&Entry| matches!(entry.action, Action::Allocate | Action::Free);
        let traced_calls = device.entries.iter().filter(is_call).count() as u64;
        let first = device.entries.first().map_or(0, |entry| entry.stamp.saturating_sub(origin));
        let trace_start = Nanos(if clock.is_time() { first.saturating_mul(NANOS_PER_MICRO) } else { 0 });
        if trace_start > Nanos(0) && !rewound.earlier.is_empty() {
            let late = clock.length(trace_start.as_seconds());
            player.notes.push(format!("The trace of GPU {index} starts {late} after the first. What that GPU held earlier is unknown, so the timeline repeats its first known level."));
        }
        player.coverage.joined.push(JoinedHeap {
            place: Place::SubAllocator(SubAllocatorId(index)),
            joined_at: trace_start,
            earlier: Holding::default(),
            earlier_frees: rewound.earlier_frees,
            traced_calls,
        });
        player.coverage.disputed_blocks += rewound.corrections.len() as u64;
        if device.cache.is_some() && rewound.reserved_at_start.is_none() {
            player.notes.push(format!("The trace of GPU {index} has blocks in segments that it never shows being reserved, so the peak of reserved memory is unknown."));
        }
        player.lanes.push(Lane {
            earlier: rewound.earlier,
            entries: device.entries.into_iter().peekable(),
            corrections: rewound.corrections,
            reserved: rewound.reserved_at_start,
            earlier_segments: rewound.segments_at_start,
            is_expandable: rewound.is_expandable,
            cache: device.cache,
        });
    }
    player.notes.extend(
        snapshot
            .has_pinned_memory
            .then(|| "The snapshot also has pinned host memory, which vramtrace does not read.".to_owned()),
    );
    player.begin();

    let started_unix_ns = if origin >= MIN_UNIX_MICROS { origin.saturating_mul(NANOS_PER_MICRO) } else { 0 };
    let front = [
        Chunk::Process(Process { started_unix_ns, ..Process::default() }),
        Chunk::Definitions(Definitions { sub_allocators, ..snapshot.definitions }),
        Chunk::Names(snapshot.names),
    ];
    let mut player = Some(player);
    let runs = std::iter::from_fn(move || {
        Some(if player.as_mut()?.play() { vec![player.as_mut()?.run()] } else { player.take()?.finish() })
    });
    front.into_iter().map(move |chunk| Item::Chunk(source, chunk)).chain(runs.flatten())
}

struct Lane {
    earlier: Vec<Entry>,
    entries: Peekable<IntoIter<Entry>>,
    corrections: Vec<Entry>,
    reserved: Option<Bytes>,
    earlier_segments: SlabSet,
    is_expandable: bool,
    /// At the end.
    cache: Option<Cache>,
}

struct Player {
    source: Source,
    /// The stamp at time zero.
    origin: u64,
    lanes: Vec<Lane>,
    annotations: Peekable<IntoIter<Annotation>>,
    labels: Labels,
    /// The device of each live address, where there are several.
    owners: HashMap<Address, usize>,
    time: Nanos,
    events: Vec<Event>,
    count: EventIndex,
    /// The allocations that have no stack.
    unnamed: Holding,
    coverage: Coverage,
    notes: Vec<String>,
}

impl Player {
    fn begin(&mut self) {
        for device in 0..self.lanes.len() {
            for segment in std::mem::take(&mut self.lanes[device].earlier_segments).0.into_values() {
                self.state(device, Some(HeapFact::SegmentReserved(segment)));
            }
            for block in
                std::mem::take(&mut self.lanes[device].earlier).into_iter().filter(|block| block.size.0 > 0)
            {
                self.coverage.joined[device].earlier += Holding::block(block.size);
                self.apply(device, &block);
            }
        }
        (0..self.lanes.len()).for_each(|device| self.sample(device));
    }

    /// False once the traces have ended.
    fn play(&mut self) -> bool {
        while self.events.len() < EVENTS_PER_RUN {
            let lanes = self.lanes.iter_mut().enumerate();
            let Some((stamp, device)) =
                lanes.filter_map(|(device, lane)| Some((lane.entries.peek()?.stamp, device))).min()
            else {
                return false;
            };
            self.annotate_until(stamp);
            self.advance(stamp);
            if let Some(entry) = self.lanes[device].entries.next() {
                self.apply(device, &entry);
            }
        }
        true
    }

    fn run(&mut self) -> Item {
        let run = EventRun { first: self.count, events: std::mem::take(&mut self.events) };
        self.count += EventIndex(run.events.len() as u64);
        Item::Chunk(self.source, Chunk::Events(run))
    }

    fn finish(mut self) -> Vec<Item> {
        self.annotate_until(u64::MAX);
        for device in 0..self.lanes.len() {
            std::mem::take(&mut self.lanes[device].corrections)
                .iter()
                .for_each(|entry| self.apply(device, entry));
            self.sample(device);
            self.state(device, self.lanes[device].cache.map(HeapFact::Segments));
        }
        if !self.coverage.clock.is_time() && self.time > Nanos(0) {
            self.notes.push("The trace has no timestamps, so events are numbered instead.".to_owned());
        }
        if self.unnamed.count > 0 {
            self.notes.push(format!(
                "There is no stack for {} ({}). PyTorch keeps no stack for blocks from before the trace, nor for a backward pass unless it records with stacks=\"all\".",
                counted(self.unnamed.count, "block"),
                bytes(self.unnamed.bytes)
            ));
        }
        vec![
            self.run(),
            Item::Chunk(
                self.source,
                Chunk::End(End { time: self.time.max(Nanos(NANOS_PER_MICRO)), events: self.count }),
            ),
            Item::Coverage(self.coverage),
            Item::Provenance(Provenance { kind: "PyTorch snapshot", notes: self.notes }),
        ]
    }

    /// Entries in one microsecond are set a nanosecond apart, which keeps their order.
    fn advance(&mut self, stamp: u64) {
        self.time = match self.coverage.clock {
            Clock::Time { .. } => Nanos(stamp.saturating_sub(self.origin).saturating_mul(NANOS_PER_MICRO))
                .max(self.time + Nanos(1)),
            _ => Nanos(stamp.saturating_mul(Clock::TICK.0)).max(self.time),
        };
    }

    fn annotate_until(&mut self, stamp: u64) {
        while let Some(Annotation { stamp, name, is_start }) =
            self.annotations.next_if(|annotation| annotation.stamp <= stamp)
        {
            if !is_start {
                self.labels.leave(&name);
                continue;
            }
            self.labels.enter(&name);
            if stamp >= self.origin {
                self.advance(stamp);
                self.note(Note::Mark { name });
            }
        }
    }

    fn apply(&mut self, device: usize, entry: &Entry) {
        let mut call = Call {
            time: self.time,
            stack: entry.stack,
            api: Api::TorchAllocator,
            place: self.coverage.joined[device].place,
            stream: entry.stream,
            size: entry.size,
            ..Call::default()
        };
        match entry.action {
            Action::Allocate | Action::Refuse => {
                let (tags, definition) = self.labels.set(entry.label);
                definition.into_iter().for_each(|note| self.note(note));
                if entry.action == Action::Refuse {
                    call.result = CallResult::OUT_OF_MEMORY;
                    let free = (entry.address != UNKNOWN_FREE).then_some(Bytes(entry.address.0));
                    self.state(device, free.map(HeapFact::FreeOnCard));
                } else {
                    call.address = self.distinct_address(device, entry);
                    self.unnamed += if entry.stack == StackId::UNKNOWN {
                        Holding::block(entry.size)
                    } else {
                        Holding::default()
                    };
                }
                self.events.push(Event::Allocation(Call { tags, ..call }));
            }
            Action::Free => {
                call.address = self.distinct_address(device, entry);
                self.events.push(Event::Free(call));
            }
            Action::Reserve | Action::Release => {
                let change = |reserved| {
                    if entry.action == Action::Reserve {
                        reserved + entry.size
                    } else {
                        reserved - entry.size
                    }
                };
                self.lanes[device].reserved = self.lanes[device].reserved.map(change);
                let fact = if entry.action == Action::Reserve {
                    HeapFact::SegmentReserved
                } else {
                    HeapFact::SegmentReleased
                };
                self.state(device, Some(fact(segment_of(entry, self.lanes[device].is_expandable))));
                self.sample(device);
            }
            Action::RequestFree | Action::Annotate => {}
        }
    }

    /// The tally takes an address to name one block, and zero to name none. A file that was put
    /// together from several processes can break that.
    fn distinct_address(&mut self, device: usize, entry: &Entry) -> Address {
        let alias = Address(entry.address.0 ^ (device as u64 + 1) << 54);
        if entry.address.0 == 0 {
            return alias;
        } else if self.lanes.len() == 1 {
            return entry.address;
        }
        let is_own = match entry.action {
            Action::Allocate => *self.owners.entry(entry.address).or_insert(device) == device,
            _ => {
                self.owners.get(&entry.address) == Some(&device)
                    && self.owners.remove(&entry.address).is_some()
            }
        };
        if is_own { entry.address } else { alias }
    }

    fn sample(&mut self, device: usize) {
        self.state(device, self.lanes[device].reserved.map(HeapFact::Reserved));
    }

    fn state(&mut self, device: usize, fact: Option<HeapFact>) {
        if let Some(fact) = fact {
            self.note(Note::Heap { place: self.coverage.joined[device].place, fact });
        }
    }

    fn note(&mut self, note: Note) {
        self.events.push(Event::Note(self.time, Box::new(note)));
    }
}
