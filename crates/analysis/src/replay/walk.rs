//! Goes through a recording's blocks in order, for whoever needs each of them: exports, and a job's ranks.

use std::collections::BTreeMap;

use vramtrace_format::{
    Bytes, Call, Event, EventIndex, HeapFact, Item, Nanos, Note, Place, Reading, Slab, Telemetry,
};
use vramtrace_tally::{Change, Tally};

use super::{Listener, Recording, Replay};

#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    /// A block that was there when the span began.
    Live(Call),
    Allocated(Call),
    /// The free's stack is unknown if the block went unseen.
    Freed {
        block: Call,
        free: Call,
    },
    Refused {
        call: Call,
        /// If the allocator that refused said so.
        free_on_card: Option<Bytes>,
    },
    /// In the heap of the tensors that it holds.
    SlabTaken(Slab),
    SlabReturned(Slab),
    Mark(String),
    Reading(Box<Reading>),
    Telemetry(Box<Telemetry>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TimedEvent {
    pub time: Nanos,
    /// `None` for a mark, which is about all heaps.
    pub place: Option<Place>,
    pub what: Happening,
    /// What is live afterwards, in that place.
    pub level: Bytes,
}

/// Both ends are part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: Nanos,
    pub to: Nanos,
}

impl Span {
    pub const WHOLE: Self = Self { from: Nanos(0), to: Nanos(u64::MAX) };
}

/// Holds a tally and one chunk's events.
pub struct Walk<I> {
    items: I,
    replay: Replay,
    walker: Walker,
    ready: std::vec::IntoIter<TimedEvent>,
}

impl<I> Walk<I> {
    /// `items` are those of `recording`, read again. What the file has gained since is left out.
    pub fn new(recording: &Recording, items: I, span: Span) -> Self {
        let walker = Walker {
            span,
            events: recording.summary.events,
            has_earlier_blocks: !recording.coverage.joined.is_empty(),
            heaps: recording.summary.places.iter().map(|heap| heap.place).collect(),
            slabs_at_end: Vec::new(),
            told: Vec::new(),
            has_begun: false,
            live_at_end: None,
        };
        Self { items, replay: Replay::default(), walker, ready: Vec::new().into_iter() }
    }

    /// The blocks that were live at the end of the span, in the order of their allocation. It is empty
    /// until the walk has got there.
    pub fn live_at_end(&self) -> &[Call] {
        self.walker.live_at_end.as_deref().unwrap_or_default()
    }

    /// The same for the slabs of each framework's heap, in the order of their addresses.
    pub fn slabs_at_end(&self) -> &[(Place, Slab)] {
        &self.walker.slabs_at_end
    }
}

impl<E, I: Iterator<Item = Result<Item, E>>> Iterator for Walk<I> {
    type Item = Result<TimedEvent, E>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.len() == 0 && !self.walker.has_ended() {
            match self.items.next() {
                Some(Ok(item)) => self.replay.feed_with(item, &mut self.walker),
                Some(Err(error)) => return Some(Err(error)),
                None => self.walker.end(self.replay.tally()),
            }
            self.ready = std::mem::take(&mut self.walker.told).into_iter();
        }
        self.ready.next().map(Ok)
    }
}

struct Walker {
    span: Span,
    events: EventIndex,
    /// Time zero then stands for what was there before the recording.
    has_earlier_blocks: bool,
    /// A framework's heap is not among them if its hook stood down.
    heaps: Vec<Place>,
    slabs_at_end: Vec<(Place, Slab)>,
    told: Vec<TimedEvent>,
    has_begun: bool,
    live_at_end: Option<Vec<Call>>,
}

impl Walker {
    fn has_ended(&self) -> bool {
        self.live_at_end.is_some()
    }

    fn begin(&mut self, tally: &Tally) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let mut levels = BTreeMap::<Place, Bytes>::new();
            for block in in_order(tally.blocks()) {
                let level = levels.entry(block.place).or_default();
                *level += block.size;
                self.tell(self.span.from, block.place, *level, Happening::Live(block));
            }
        }
    }

    fn end(&mut self, tally: &Tally) {
        self.begin(tally);
        if !self.has_ended() {
            self.live_at_end = Some(in_order(tally.blocks().filter(|block| self.is_told(block.place))));
            let slabs = tally
                .places()
                .iter()
                .filter_map(|heap| Some(heap.slabs()?.live().map(|slab| (heap.place(), *slab))));
            self.slabs_at_end = slabs.flatten().collect();
        }
    }

    fn is_told(&self, place: Place) -> bool {
        is_memory(place) && (!matches!(place, Place::SubAllocator(_)) || self.heaps.contains(&place))
    }

    fn tell(&mut self, time: Nanos, place: Place, level: Bytes, what: Happening) {
        if self.is_told(place) {
            self.told.push(TimedEvent { time, place: Some(place), what, level });
        }
    }

    /// For a block that went without a free being seen.
    fn tell_lost(&mut self, time: Nanos, block: Call, level: Bytes) {
        let free = Call { time, address: block.address, ..Call::default() };
        self.tell(time, block.place, level, Happening::Freed { block, free });
    }
}

impl Listener for Walker {
    fn before(&mut self, event: &Event, tally: &Tally) {
        let time = tally.time().max(event.time());
        if time > self.span.to || tally.events() >= self.events {
            self.end(tally);
        } else if time >= self.span.from.max(Nanos(self.has_earlier_blocks.into())) {
            self.begin(tally);
        }
    }

    fn applied(&mut self, event: &Event, change: &Change, tally: &Tally) {
        if !self.has_begun || self.has_ended() {
            return;
        }
        if let Event::Note(_, note) = event
            && let Note::Heap { place, fact } = **note
        {
            let what = match fact {
                HeapFact::SlabTaken(slab) => Some(Happening::SlabTaken(slab)),
                HeapFact::SlabReturned(slab) => Some(Happening::SlabReturned(slab)),
                _ => None,
            };
            what.into_iter().for_each(|what| self.tell(tally.time(), place, level(tally, place), what));
        }
        let (place, what) = match (event, *change) {
            (Event::Allocation(call), Change::Began { replaced, .. }) => {
                if let Some(lost) = replaced.map(|block| block.call) {
                    let newcomer = if lost.place == call.place { call.size } else { Bytes(0) };
                    self.tell_lost(tally.time(), lost, level(tally, lost.place) - newcomer);
                }
                (call.place, Happening::Allocated(*call))
            }
            (Event::Allocation(call), Change::Refused { free_on_card }) => {
                (call.place, Happening::Refused { call: *call, free_on_card })
            }
            (Event::Free(free), Change::Ended(block)) => {
                (block.call.place, Happening::Freed { block: block.call, free: *free })
            }
            (_, Change::Read(place)) => match tally.latest_reading(place) {
                Some(reading) => (place, Happening::Reading(Box::new(*reading))),
                None => return,
            },
            (Event::Note(_, note), _) => match &**note {
                Note::Telemetry(sample) => {
                    (Place::Device(sample.device), Happening::Telemetry(Box::new(sample.clone())))
                }
                Note::Mark { name } => {
                    let what = Happening::Mark(name.clone());
                    return self.told.push(TimedEvent {
                        time: tally.time(),
                        place: None,
                        what,
                        level: Bytes(0),
                    });
                }
                _ => return,
            },
            _ => return,
        };
        self.tell(tally.time(), place, level(tally, place), what);
    }

    fn restored(&mut self, stale: &Tally, tally: &Tally) {
        if !self.has_begun {
            // Nothing is known of the span before this.
            self.span.from = self.span.from.max(tally.time());
        }
        if tally.time() > self.span.to {
            self.end(stale);
        }
        if !self.has_begun || self.has_ended() {
            return;
        }
        let only_in = |own: &Tally, other: &Tally| {
            let is_in_other =
                |block: &Call| other.block(block.address).is_some_and(|same| same.time == block.time);
            in_order(own.blocks().filter(|block| !is_in_other(block)))
        };
        let mut levels: BTreeMap<_, _> =
            stale.places().iter().map(|place| (place.place(), place.live().bytes)).collect();
        for gone in only_in(stale, tally) {
            let level = levels.entry(gone.place).or_default();
            *level -= gone.size;
            self.tell_lost(tally.time(), gone, *level);
        }
        for new in only_in(tally, stale) {
            let level = levels.entry(new.place).or_default();
            *level += new.size;
            self.tell(tally.time(), new.place, *level, Happening::Allocated(new));
        }
    }
}

/// Driver objects are counted like blocks, but take no known memory.
pub(crate) fn is_memory(place: Place) -> bool {
    !matches!(place, Place::Objects(_))
}

fn level(tally: &Tally, place: Place) -> Bytes {
    tally.find_place(place).map_or(Bytes(0), |place| place.live().bytes)
}

fn in_order(blocks: impl Iterator<Item = Call>) -> Vec<Call> {
    let mut blocks: Vec<_> = blocks.filter(|block| is_memory(block.place)).collect();
    blocks.sort_by_key(|block| (block.time, block.address));
    blocks
}
