//! Carries entries from the calling threads to the collector, in one order, without a lock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use vramtrace_format::{Address, Bytes, Call, CallResult, Nanos, StackId, StepId, TagSetId, ThreadId};

use super::position::{Moment, Position};
use super::raw::{Queue, RawCall, RawUse, Touch};
use crate::labels::in_force::Labels;
use crate::labels::step_names::StepName;
use crate::os;
use crate::sync::{AtomicU64, RING_SLOTS as SLOTS};

const PREFETCH_SLOTS: u64 = 4;

impl Position {
    /// True four times on the way round the ring. Waking the collector then keeps the ring from filling.
    pub fn is_watermark(self) -> bool {
        (self.0 + 1).is_multiple_of(SLOTS / 4)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Allocation(RawCall),
    /// A free that the driver is still working on, or whose result comes in a later entry.
    PendingFree(RawCall),
    /// A pending free that succeeded before the collector came to it.
    Free(RawCall),
    FreeResult {
        time: Nanos,
        begun: Position,
        result: CallResult,
    },
    Note(Nanos),
    StepBegan {
        time: Nanos,
        name: StepName,
        labels: Labels,
        parent: StepId,
    },
    StepEnded(Nanos, StepId),
    Use(RawUse),
}

/// The low bits of a slot's stamp. Then come the far end of its call or the flags of its use, and its lap of the ring.
mod kind {
    pub const BITS: u32 = 4;
    pub const ALLOCATION: u64 = 0;
    pub const FREE_IN_DRIVER: u64 = 1;
    pub const FREE_DONE: u64 = 2;
    pub const FREE_DEFERRED: u64 = 3;
    pub const FREE_RESULT: u64 = 4;
    pub const NOTE: u64 = 5;
    pub const STEP_BEGAN: u64 = 6;
    pub const STEP_ENDED: u64 = 7;
    pub const USE: u64 = 8;
}

const LAP_SHIFT: u32 = kind::BITS + Moment::BITS;

type Words = [u64; 8];

#[derive(Default)]
struct Slot {
    stamp: AtomicU64,
    words: [AtomicU64; 8],
}

#[derive(Default)]
#[repr(align(128))]
struct OwnCacheLine(AtomicU64);

#[derive(Default)]
#[repr(align(128))]
struct Head {
    reserved: AtomicU64,
    /// The position of a free that returned lately.
    freed: AtomicU64,
}

pub struct Ring {
    slots: Box<[Slot]>,
    head: Head,
    /// The slots before this position may be written again.
    released: OwnCacheLine,
    /// No entry from this position on is taken.
    cut_off: AtomicU64,
}

pub enum Taken {
    Entry(Entry),
    /// Nothing has been published there yet.
    Empty,
    /// A free that is still inside the driver.
    InDriver,
}

impl Ring {
    pub fn new() -> Self {
        let slots = (0..SLOTS).map(|_| Slot::default()).collect();
        Self { slots, head: Head::default(), released: OwnCacheLine::default(), cut_off: u64::MAX.into() }
    }

    /// Whoever sees the position taken also sees what its thread had seen: a cut-off, or a change under way.
    #[inline]
    pub fn reserve(&self) -> Position {
        Position(self.head.reserved.fetch_add(1, AcqRel))
    }

    /// For an allocation to take before its real call. The driver's own lock orders that call with the
    /// others, and so these loads with those in `settle`.
    #[inline]
    pub fn moment(&self) -> Moment {
        let Head { reserved, freed } = &self.head;
        Moment { after_free: Position(freed.load(Relaxed)), next: Position(reserved.load(Relaxed)) }
    }

    /// The position after the last entry that is to be taken.
    pub fn end(&self) -> Position {
        Position(self.head.reserved.load(Acquire).min(self.cut_off.load(Acquire)))
    }

    /// Makes the collector ignore every entry that is reserved from now on.
    pub fn cut_off(&self) {
        self.cut_off.fetch_min(self.head.reserved.load(Acquire), AcqRel);
    }

    #[inline]
    pub fn has_room_for(&self, position: Position) -> bool {
        position.0 < self.released.0.load(Acquire) + SLOTS
    }

    #[inline(always)]
    pub fn publish(&self, position: Position, entry: Entry) {
        let far_end = match &entry {
            Entry::Allocation(call) => call.far_end.pack_before(position),
            Entry::Use(used) => use_flags(used),
            _ => 0,
        };
        let (kind, words) = match entry {
            Entry::Allocation(call) => (kind::ALLOCATION, pack(&call)),
            Entry::PendingFree(call) => (kind::FREE_IN_DRIVER, pack(&call)),
            Entry::Free(call) => (kind::FREE_DONE, pack(&call)),
            Entry::FreeResult { time, begun, result } => {
                (kind::FREE_RESULT, [time.0, begun.0, result.0.into(), 0, 0, 0, 0, 0])
            }
            Entry::Note(time) => (kind::NOTE, [time.0, 0, 0, 0, 0, 0, 0, 0]),
            Entry::StepBegan { time, name, labels: Labels { tags, step }, parent } => (
                kind::STEP_BEGAN,
                [time.0, step.0.into(), parent.0.into(), tags.0.into(), name.0.into(), 0, 0, 0],
            ),
            Entry::StepEnded(time, step) => (kind::STEP_ENDED, [time.0, step.0.into(), 0, 0, 0, 0, 0, 0]),
            Entry::Use(used) => (kind::USE, pack_use(&used)),
        };
        let slot = self.slot(position);
        slot.words.iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));
        slot.stamp.store(stamp(position, far_end, kind), Release);
        // The next atomic operation would otherwise wait for these stores to miss the cache.
        let ahead = self.slot(Position(position.0 + PREFETCH_SLOTS));
        os::prefetch(&ahead.stamp);
        os::prefetch(&ahead.words[7]);
    }

    /// Ends the wait for a pending free. Unless this returns true, its result has to follow in
    /// an entry of its own.
    #[inline]
    pub fn settle(&self, position: Position, succeeded: bool) -> bool {
        let settled = if succeeded {
            // The collector has not got past the free, so few entries have come since.
            let entries = self.head.reserved.load(Relaxed) - position.0;
            self.head.freed.store(position.0, Relaxed);
            stamp(position, entries, kind::FREE_DONE)
        } else {
            stamp(position, 0, kind::FREE_DEFERRED)
        };
        let in_driver = stamp(position, 0, kind::FREE_IN_DRIVER);
        self.slot(position).stamp.compare_exchange(in_driver, settled, AcqRel, Relaxed).is_ok() && succeeded
    }

    /// For the collector: reads the entry at `position`, and moves on if there was one.
    #[inline(always)]
    pub fn take(&self, position: &mut Position) -> Taken {
        let slot = self.slot(*position);
        let ahead = self.slot(Position(position.0 + 2 * PREFETCH_SLOTS));
        os::prefetch_once(&ahead.stamp);
        os::prefetch_once(&ahead.words[7]);
        let found = slot.stamp.load(Acquire);
        if (found ^ stamp(*position, 0, 0)) >> LAP_SHIFT != 0 {
            return Taken::Empty;
        }
        let words = slot.words.each_ref().map(|word| word.load(Relaxed));
        let far_end = (found >> kind::BITS) % (1 << Moment::BITS);
        let entry = match found % (1 << kind::BITS) {
            kind::FREE_IN_DRIVER => return Taken::InDriver,
            kind::ALLOCATION => Entry::Allocation(RawCall {
                far_end: Moment::unpack_before(*position, far_end),
                ..unpack(words)
            }),
            kind::FREE_DONE => {
                let far_end = Moment { next: Position(position.0 + far_end), after_free: *position };
                Entry::Free(RawCall { far_end, ..unpack(words) })
            }
            kind::FREE_DEFERRED => Entry::PendingFree(unpack(words)),
            kind::FREE_RESULT => Entry::FreeResult {
                time: Nanos(words[0]),
                begun: Position(words[1]),
                result: CallResult(words[2] as u32),
            },
            kind::STEP_BEGAN => Entry::StepBegan {
                time: Nanos(words[0]),
                name: StepName(words[4] as u8),
                labels: Labels { tags: TagSetId(words[3] as u32), step: StepId(words[1] as u32) },
                parent: StepId(words[2] as u32),
            },
            kind::STEP_ENDED => Entry::StepEnded(Nanos(words[0]), StepId(words[1] as u32)),
            kind::USE => Entry::Use(unpack_use(far_end, words)),
            _ => Entry::Note(Nanos(words[0])),
        };
        position.0 += 1;
        Taken::Entry(entry)
    }

    /// For the collector: everything before `position` has been taken.
    pub fn release(&self, position: Position) {
        self.released.0.store(position.0, Release);
    }

    #[inline]
    fn slot(&self, position: Position) -> &Slot {
        &self.slots[(position.0 % SLOTS) as usize]
    }
}

/// The lap wraps round, after 2³⁶ entries.
#[inline]
fn stamp(position: Position, far_end: u64, kind: u64) -> u64 {
    (position.0 / SLOTS + 1) << LAP_SHIFT | far_end << kind::BITS | kind
}

#[inline]
fn pack(RawCall { call, related, context_place, .. }: &RawCall) -> Words {
    // Each of these fits in 16 bits: no machine has 32,752 devices, and no result has more than three digits.
    let quarters = [call.api.into(), call.place.into(), u64::from(*context_place), call.result.0.into()];
    [
        call.time.0,
        call.address.0,
        call.size.0,
        call.stream.into(),
        related.0,
        u64::from(call.thread.0) << 32 | u64::from(call.stack.0),
        quarters.into_iter().fold(0, |word, quarter: u64| word << 16 | quarter.min(0xffff)),
        u64::from(call.tags.0) << 32 | u64::from(call.step.0),
    ]
}

#[inline(always)]
fn unpack(
    [time, address, size, stream, related, thread_and_stack, quarters, tags_and_step]: Words,
) -> RawCall {
    let [api, place, context_place, result] = [48, 32, 16, 0].map(|shift| quarters >> shift & 0xffff);
    let call = Call {
        time: Nanos(time),
        thread: ThreadId((thread_and_stack >> 32) as u32),
        stack: StackId(thread_and_stack as u32),
        api: api.into(),
        place: place.into(),
        stream: stream.into(),
        address: Address(address),
        size: Bytes(size),
        result: CallResult(result as u32),
        tags: TagSetId((tags_and_step >> 32) as u32),
        step: StepId(tags_and_step as u32),
        ..Call::default()
    };
    RawCall { call, related: Address(related), context_place: context_place.into(), ..RawCall::default() }
}

const HAS_MORE: u64 = 1;
const IS_CAPTURED: u64 = 2;
const TOUCH_SHIFT: u32 = 2;

#[inline]
fn use_flags(used: &RawUse) -> u64 {
    let is_captured = matches!(used.queue, Queue::Graph(_));
    (used.touch as u64) << TOUCH_SHIFT
        | (u64::from(is_captured) * IS_CAPTURED)
        | (u64::from(used.has_more) * HAS_MORE)
}

#[inline]
fn pack_use(used: &RawUse) -> Words {
    let queue = match used.queue {
        Queue::Stream(stream) => stream.into(),
        Queue::Graph(graph) => graph.0,
    };
    let [a, b, c, d, e] = used.addresses.map(|address| address.0);
    [used.time.0, u64::from(used.thread.0) << 32 | u64::from(used.stack.0), queue, a, b, c, d, e]
}

#[inline]
fn unpack_use(flags: u64, [time, thread_and_stack, queue, addresses @ ..]: Words) -> RawUse {
    RawUse {
        time: Nanos(time),
        thread: ThreadId((thread_and_stack >> 32) as u32),
        stack: StackId(thread_and_stack as u32),
        touch: Touch::ALL[(flags >> TOUCH_SHIFT) as usize],
        queue: if flags & IS_CAPTURED == 0 {
            Queue::Stream(queue.into())
        } else {
            Queue::Graph(Address(queue))
        },
        has_more: flags & HAS_MORE != 0,
        addresses: addresses.map(Address),
    }
}
