//! Goes through a recording's blocks in order, for whoever needs each of them: exports, and a job's ranks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Bytes, Call, Event, EventIndex, Item, Nanos, Note, Place, Reading, StackId, Telemetry,
};
use vramtrace_tally::Tally;

use crate::replay::Listener;
use crate::{Recording, Replay};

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
    Refused(Call),
    Mark(String),
    Reading(Box<Reading>),
    Telemetry(Box<Telemetry>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub time: Nanos,
    pub what: Happening,
    /// What is live afterwards, in the place that it is about.
    pub level: Bytes,
}

impl Step {
    /// `None` for a mark, which is about all.
    pub fn place(&self) -> Option<Place> {
        match &self.what {
            Happening::Live(call)
            | Happening::Allocated(call)
            | Happening::Refused(call)
            | Happening::Freed { block: call, .. } => Some(call.place),
            Happening::Reading(reading) => Some(Place::Device(reading.sample.device)),
            Happening::Telemetry(sample) => Some(Place::Device(sample.device)),
            Happening::Mark(_) => None,
        }
    }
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

/// Holds the live blocks and one chunk's steps.
pub struct Walk<I> {
    items: I,
    replay: Replay,
    walker: Walker,
    ready: std::vec::IntoIter<Step>,
}

impl<I> Walk<I> {
    /// `items` are those of `recording`, read again. What the file has gained since is left out.
    pub fn new(recording: &Recording, items: I, span: Span) -> Self {
        let walker = Walker {
            span,
            events: recording.summary.events,
            has_earlier_blocks: recording.import.as_ref().is_some_and(|import| !import.devices.is_empty()),
            live: HashMap::default(),
            levels: BTreeMap::new(),
            steps: Vec::new(),
            has_begun: false,
            has_ended: false,
        };
        Self { items, replay: Replay::default(), walker, ready: Vec::new().into_iter() }
    }

    /// The blocks that are live so far, in the order of their allocation.
    pub fn live(&self) -> Vec<Call> {
        in_order(self.walker.live.values())
    }
}

impl<E, I: Iterator<Item = Result<Item, E>>> Iterator for Walk<I> {
    type Item = Result<Step, E>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.len() == 0 && !self.walker.has_ended {
            match self.items.next() {
                Some(Ok(item)) => self.replay.feed_with(item, &mut self.walker),
                Some(Err(error)) => return Some(Err(error)),
                None => self.walker.end(),
            }
            self.ready = std::mem::take(&mut self.walker.steps).into_iter();
        }
        self.ready.next().map(Ok)
    }
}

struct Walker {
    span: Span,
    events: EventIndex,
    /// In an imported trace, time zero stands for what was there before it.
    has_earlier_blocks: bool,
    live: HashMap<Address, Call>,
    levels: BTreeMap<Place, Bytes>,
    steps: Vec<Step>,
    has_begun: bool,
    has_ended: bool,
}

impl Walker {
    /// False once the span is over.
    fn reach(&mut self, tally: &Tally) -> bool {
        if tally.time() > self.span.to || tally.events() > self.events {
            self.end();
        } else if tally.time() >= self.span.from.max(Nanos(self.has_earlier_blocks.into())) {
            self.begin();
        }
        !self.has_ended
    }

    fn begin(&mut self) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.levels.clear();
            for block in in_order(self.live.values()) {
                *self.levels.entry(block.place).or_default() += block.size;
                self.tell(self.span.from, block.place, Happening::Live(block));
            }
        }
    }

    fn end(&mut self) {
        self.begin();
        self.has_ended = true;
    }

    fn tell(&mut self, time: Nanos, place: Place, what: Happening) {
        if self.has_begun {
            self.steps.push(Step { time, what, level: self.levels.get(&place).copied().unwrap_or_default() });
        }
    }

    fn allocate(&mut self, time: Nanos, block: Call) {
        self.lose(time, block.address);
        self.live.insert(block.address, block);
        *self.levels.entry(block.place).or_default() += block.size;
        self.tell(time, block.place, Happening::Allocated(block));
    }

    fn free(&mut self, time: Nanos, free: Call) {
        if let Some(block) = self.live.remove(&free.address) {
            *self.levels.entry(block.place).or_default() -= block.size;
            self.tell(time, block.place, Happening::Freed { block, free });
        }
    }

    fn lose(&mut self, time: Nanos, address: Address) {
        self.free(time, Call { time, address, stack: StackId::UNKNOWN, ..Call::default() });
    }
}

pub(crate) fn is_memory(call: &Call) -> bool {
    call.size.0 > 0 && !matches!(call.place, Place::Objects(_))
}

fn in_order<'a>(blocks: impl Iterator<Item = &'a Call>) -> Vec<Call> {
    let mut blocks: Vec<_> = blocks.copied().collect();
    blocks.sort_by_key(|block| (block.time, block.address));
    blocks
}

impl Listener for Walker {
    fn applied(&mut self, event: &Event, tally: &Tally) {
        if !self.reach(tally) {
            return;
        }
        let time = tally.time();
        match event {
            Event::Allocation(call) if is_memory(call) && call.result.succeeded() => {
                self.allocate(time, *call)
            }
            Event::Allocation(call) if is_memory(call) => {
                self.tell(time, call.place, Happening::Refused(*call))
            }
            Event::Free(call) if call.result.succeeded() => self.free(time, *call),
            Event::Note(_, note) => match &**note {
                Note::Mark { name } => self.tell(time, Place::Unknown, Happening::Mark(name.clone())),
                Note::Telemetry(sample) => {
                    self.tell(time, Place::Unknown, Happening::Telemetry(Box::new(sample.clone())))
                }
                Note::DeviceSample(sample) => {
                    let is_new =
                        |reading: &&Reading| (reading.sample.device, reading.time) == (sample.device, time);
                    if let Some(reading) = tally.latest_readings().find(is_new) {
                        self.tell(time, Place::Device(sample.device), Happening::Reading(Box::new(*reading)));
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn restored(&mut self, tally: &Tally) {
        if !self.has_begun {
            // Nothing is known of the span before this.
            self.span.from = self.span.from.max(tally.time());
        }
        if tally.time() > self.span.to || self.has_ended {
            return self.end();
        }
        let is_same =
            |first: &Call, second: Option<&Call>| second.is_some_and(|second| second.time == first.time);
        for gone in in_order(self.live.values().filter(|block| !is_same(block, tally.block(block.address)))) {
            self.lose(tally.time(), gone.address);
        }
        for new in in_order(
            tally.blocks().filter(|block| is_memory(block) && !self.live.contains_key(&block.address)),
        ) {
            self.allocate(tally.time(), new);
        }
    }
}
