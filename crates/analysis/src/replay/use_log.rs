//! Every block's life and uses, in order, for a recording that has uses. Savings are worked out from it once
//! the stacks have names.

use std::collections::BTreeMap;

use vramtrace_format::{Access, Api, Bytes, Call, Event, Nanos, Note, Place, StackId, ThreadId, Use};
use vramtrace_tally::{Block, Change, Tally};

/// Why a block's uses may not all have been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unseen {
    /// It was live during a call whose arguments could not be followed.
    UnknownCall,
    Uploaded,
    /// A kernel could have stored its address for a later one.
    Stored,
    Described,
    Exported,
    Captured,
    OtherStream,
    /// It is managed, so the CPU can reach it.
    Managed,
    /// It is an array, or a handle of virtual memory.
    NoAddress,
    /// The program failed, or the recording ended, before the block had served its purpose.
    Interrupted,
}

/// Why there is no log of a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unlogged {
    /// Events have rolled off or were lost, or calls went unseen.
    Incomplete,
    /// It has more than [`UseLog::MAX_ENTRIES`] allocations, frees and uses.
    TooLong,
    /// The recorder does not follow the uses of its kind of block.
    NotFollowed,
}

#[derive(Clone, Default)]
pub struct UseLog {
    heaps: BTreeMap<Place, HeapLog>,
    /// The calls that may have used any block.
    unknown_calls: Vec<StackId>,
    entries: usize,
    problem: Option<Unlogged>,
}

#[derive(Clone, Default)]
pub struct HeapLog {
    /// By the block's number.
    pub(crate) lives: Vec<Life>,
    pub(crate) changes: Vec<LevelChange>,
    pub(crate) uses: Vec<Used>,
    refusals: Vec<StackId>,
}

/// A position in [`HeapLog::changes`]. Whatever happens between two changes has the position of the later one.
pub(crate) type Position = usize;

/// An allocation or a free.
#[derive(Clone, Copy)]
pub(crate) struct LevelChange {
    pub time: Nanos,
    /// What is live afterwards.
    pub level: Bytes,
    pub stack: StackId,
    pub thread: ThreadId,
}

#[derive(Clone, Copy)]
pub(crate) struct Life {
    pub size: Bytes,
    born: u32,
    freed: Option<u32>,
    /// How many uses the heap had had by its allocation.
    pub uses_before: u32,
    last_use: Option<u32>,
    /// With the call that makes it so.
    pub unseen: Option<(Unseen, StackId)>,
    unknown_calls_before: u32,
    refusals_before: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Used {
    pub time: Nanos,
    pub access: Access,
    pub stack: StackId,
    pub(crate) thread: ThreadId,
    position: u32,
    number: u32,
    /// The same block's use before.
    previous: Option<u32>,
}

impl Life {
    pub fn born(&self) -> Position {
        self.born as Position
    }

    pub fn freed(&self) -> Option<Position> {
        self.freed.map(|freed| freed as Position)
    }

    fn close(&mut self, unknown_calls: &[StackId], refusals: &[StackId]) {
        let unknown =
            unknown_calls.get(self.unknown_calls_before as usize).map(|call| (Unseen::UnknownCall, *call));
        let refusal = refusals.get(self.refusals_before as usize).map(|call| (Unseen::Interrupted, *call));
        self.unseen = self.unseen.or(unknown).or(refusal);
    }
}

impl Used {
    /// Its place among the heap's uses.
    pub(crate) fn number(&self) -> usize {
        self.number as usize
    }

    pub(crate) fn position(&self) -> Position {
        self.position as Position
    }
}

impl HeapLog {
    /// The latest first.
    pub(crate) fn uses_of(&self, life: &Life) -> impl Iterator<Item = &Used> {
        let indices = std::iter::successors(life.last_use, |index| self.uses[*index as usize].previous);
        indices.map(|index| &self.uses[index as usize])
    }

    /// Of the block with this number, the latest first.
    pub fn uses_of_block(&self, number: usize) -> impl Iterator<Item = &Used> {
        self.lives.get(number).into_iter().flat_map(|life| self.uses_of(life))
    }

    pub(crate) fn allocation(&self, life: &Life) -> &LevelChange {
        &self.changes[life.born()]
    }

    fn change(&mut self, call: &Call, level: impl FnOnce(Bytes) -> Bytes, time: Nanos) -> u32 {
        let level = level(self.changes.last().map_or(Bytes(0), |last| last.level));
        self.changes.push(LevelChange { time, level, stack: call.stack, thread: call.thread });
        self.changes.len() as u32 - 1
    }
}

impl UseLog {
    /// They take about 50 bytes each.
    pub const MAX_ENTRIES: usize = 30_000_000;

    pub fn of(&self, place: Place) -> Result<&HeapLog, Unlogged> {
        self.problem.map_or_else(|| self.heaps.get(&place).ok_or(Unlogged::NotFollowed), Err)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.problem.is_none()
    }

    pub(super) fn give_up(&mut self, problem: Unlogged) {
        *self = Self { problem: self.problem.or(Some(problem)), ..Self::default() };
    }

    /// `tally` has applied the event.
    #[inline(never)]
    pub(super) fn add(&mut self, event: &Event, change: &Change, tally: &Tally) {
        match (event, change) {
            _ if self.problem.is_some() => {}
            _ if self.entries >= Self::MAX_ENTRIES => self.give_up(Unlogged::TooLong),
            (_, Change::Began { replaced: Some(_), .. }) => self.give_up(Unlogged::Incomplete),
            (Event::Allocation(call), Change::Began { .. }) if is_followed(call.place) => {
                self.begin(call, tally.time())
            }
            (Event::Allocation(call), Change::Refused { .. }) if is_followed(call.place) => {
                self.entries += 1;
                self.heaps.entry(call.place).or_default().refusals.push(call.stack);
            }
            (Event::Free(free), Change::Ended(block)) => self.end(block, free, tally.time()),
            (Event::Note(_, note), _) => {
                if let Note::Use(used) = &**note {
                    self.add_use(used, tally);
                }
            }
            _ => {}
        }
    }

    /// The log as of now. `was_interrupted` says that the program did not finish its work in this recording.
    pub(super) fn closed(&self, was_interrupted: bool) -> Self {
        let mut log = self.clone();
        for HeapLog { lives, refusals, .. } in log.heaps.values_mut() {
            let last_allocation = lives.last().map_or(0, Life::born);
            for life in lives {
                if life.freed.is_none() {
                    life.close(&log.unknown_calls, refusals);
                }
                // A program that fails frees its blocks on the way out.
                if was_interrupted && life.freed().is_none_or(|freed| freed > last_allocation) {
                    life.unseen.get_or_insert((Unseen::Interrupted, StackId::UNKNOWN));
                }
            }
        }
        log
    }

    fn begin(&mut self, call: &Call, time: Nanos) {
        self.entries += 1;
        let heap = self.heaps.entry(call.place).or_default();
        let unseen = match call.api {
            Api::MemCreate | Api::ArrayCreate => Some(Unseen::NoAddress),
            Api::GraphLaunch => Some(Unseen::Captured),
            api => api.is_managed().then_some(Unseen::Managed),
        };
        let born = heap.change(call, |level| level + call.size, time);
        heap.lives.push(Life {
            size: call.size,
            born,
            freed: None,
            uses_before: heap.uses.len() as u32,
            last_use: None,
            unseen: unseen.map(|why| (why, call.stack)),
            unknown_calls_before: self.unknown_calls.len() as u32,
            refusals_before: heap.refusals.len() as u32,
        });
    }

    fn end(&mut self, block: &Block, free: &Call, time: Nanos) {
        let Some(heap) = self.heaps.get_mut(&block.call.place) else { return };
        self.entries += 1;
        let freed = heap.change(free, |level| level - block.call.size, time);
        if let Some(life) = heap.lives.get_mut(block.number.0 as usize) {
            life.freed = Some(freed);
            life.close(&self.unknown_calls, &heap.refusals);
        }
    }

    fn add_use(&mut self, &Use { block, access, thread, stack }: &Use, tally: &Tally) {
        self.entries += 1;
        let unseen = match access {
            Access::Unknown => return self.unknown_calls.push(stack),
            Access::Kernel | Access::Read | Access::Write | Access::Replay => None,
            Access::Indirect | Access::Stored => Some(Unseen::Stored),
            Access::OtherStream => Some(Unseen::OtherStream),
            Access::Uploaded => Some(Unseen::Uploaded),
            Access::Described => Some(Unseen::Described),
            Access::Exported => Some(Unseen::Exported),
            Access::Captured => Some(Unseen::Captured),
        };
        let Some(block) = tally.numbered_block(block) else { return };
        let Some(heap) = self.heaps.get_mut(&block.call.place) else { return };
        let Some(life) = heap.lives.get_mut(block.number.0 as usize) else { return };
        if let Some(why) = unseen {
            life.unseen.get_or_insert((why, stack));
        } else {
            let number = heap.uses.len() as u32;
            let previous = life.last_use.replace(number);
            let position = heap.changes.len() as u32;
            heap.uses.push(Used { time: tally.time(), access, stack, thread, position, number, previous });
        }
    }
}

fn is_followed(place: Place) -> bool {
    match place {
        Place::Device(_) => true,
        Place::SubAllocator(id) => {
            vramtrace_format::Framework::with_heap(id).is_some_and(|(framework, _)| framework.has_uses())
        }
        _ => false,
    }
}
