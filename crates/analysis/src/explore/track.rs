//! Every block of one place, and the order in which they came and went: 24 bytes an event.

use std::ops::Range;

use vramtrace_format::{
    Address, Api, Bytes, Call, Nanos, Reading, Slab, SlabSet, StackId, Stream, TagSetId, ThreadId,
};
use vramtrace_tally::BlockNumber;

use super::pages::Pages;

/// A level is stored for each run of this many changes, and those between are replayed.
pub const GROUP_LENGTH: usize = 128;
const NEVER: Nanos = Nanos(u64::MAX);
/// For a block that is freed after the part of the file that was decoded.
const LATER: Nanos = Nanos(u64::MAX - 1);

/// What many calls have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub stack: StackId,
    pub tags: TagSetId,
    pub thread: ThreadId,
    pub stream: Stream,
    pub api: Api,
}

impl Origin {
    pub(super) fn of(call: &Call) -> Self {
        Self { stack: call.stack, tags: call.tags, thread: call.thread, stream: call.stream, api: call.api }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub start: Nanos,
    /// `NEVER` while it is live.
    pub end: Nanos,
    pub size: Bytes,
    pub address: Address,
    pub origin: u32,
    free_origin: u32,
}

impl Block {
    pub fn is_live(&self) -> bool {
        self.end == NEVER
    }
}

/// One block, from its allocation to its free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allocation {
    pub start: Nanos,
    pub size: Bytes,
    pub address: Address,
    pub origin: Origin,
    pub free: Option<(Nanos, Origin)>,
    /// It is freed, but after the part of the file that was decoded, so `free` is unknown.
    pub is_freed_later: bool,
}

/// A block's index, and in the lowest bit whether it is being freed.
#[derive(Clone, Copy)]
pub(super) struct Change(u32);

impl Change {
    #[inline]
    pub fn block(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline]
    pub fn is_free(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline]
    pub fn apply(self, level: Bytes, size: Bytes) -> Bytes {
        if self.is_free() { level - size } else { level + size }
    }
}

#[derive(Clone, Copy)]
struct Group {
    start: Nanos,
    level_before: Bytes,
    high: High,
}

/// A level, and the number of changes after which it was first reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct High {
    pub level: Bytes,
    pub position: usize,
}

#[derive(Clone, Default)]
pub(super) struct Track {
    pub blocks: Pages<Block>,
    pub changes: Pages<Change>,
    pub origins: Pages<Origin>,
    pub readings: Pages<Reading>,
    /// The times of the failed allocations.
    pub failures: Pages<Nanos>,
    /// For a framework's heap: when each slab was taken, or given back.
    pub slabs: Pages<(Nanos, Slab, bool)>,
    groups: Pages<Group>,
    /// Where each run of consecutive numbers begins in `blocks`. There is more than one only if history
    /// was let go, which leaves gaps among the blocks that were live then.
    runs: Pages<(BlockNumber, u32)>,
    next_number: Option<BlockNumber>,
    level: Bytes,
}

impl Track {
    /// Numbers must rise.
    #[inline]
    pub fn allocate(&mut self, call: &Call, number: BlockNumber, origin: u32, start: Nanos) {
        let index = self.blocks.len() as u32;
        if self.next_number.replace(BlockNumber(number.0 + 1)) != Some(number) {
            self.runs.push((number, index));
        }
        self.blocks.push(Block {
            start,
            end: NEVER,
            size: call.size,
            address: call.device_address(),
            origin,
            free_origin: 0,
        });
        self.change(Change(index << 1), call.size, start);
    }

    #[inline]
    pub fn free(&mut self, number: BlockNumber, origin: u32, time: Nanos) {
        let (first, first_index) = self.runs[self.runs.partition_point(|(first, _)| *first <= number) - 1];
        let index = first_index + (number.0 - first.0) as u32;
        let block = self.blocks.get_mut(index as usize);
        (block.end, block.free_origin) = (time.min(LATER - Nanos(1)), origin);
        let size = block.size;
        self.change(Change(index << 1 | 1), size, time);
    }

    /// For a track that stops before the run does. `kept` has the blocks that were never freed.
    pub fn end_early(&mut self, kept: &foldhash::HashSet<(Address, Nanos)>) {
        for index in 0..self.blocks.len() {
            let block = self.blocks[index];
            if block.is_live() && !kept.contains(&(block.address, block.start)) {
                self.blocks.get_mut(index).end = LATER;
            }
        }
    }

    /// The same with only the blocks of some origins, and no readings.
    pub fn filtered(&self, is_kept: impl Fn(&Origin) -> bool) -> Self {
        let (kept, mut indices) =
            (Vec::from_iter(self.origins.iter().map(is_kept)), vec![0; self.blocks.len()]);
        let mut part = Self { origins: self.origins.clone(), ..Self::default() };
        for change in self.changes.iter() {
            let (block, index) = (self.blocks[change.block()], &mut indices[change.block()]);
            if !kept[block.origin as usize] {
                continue;
            } else if !change.is_free() {
                *index = part.blocks.len() as u32;
                part.blocks.push(block);
            }
            part.change(
                Change(*index << 1 | change.0 & 1),
                block.size,
                if change.is_free() { block.end } else { block.start },
            );
        }
        part
    }

    pub fn allocation(&self, index: usize) -> Allocation {
        let Block { start, end, size, address, origin, free_origin } = self.blocks[index];
        let free = (end < LATER).then(|| (end, self.origins[free_origin as usize]));
        Allocation {
            start,
            size,
            address,
            origin: self.origins[origin as usize],
            free,
            is_freed_later: end == LATER,
        }
    }

    #[inline]
    pub fn time_of(&self, index: usize) -> Nanos {
        let change = self.changes[index];
        let block = &self.blocks[change.block()];
        if change.is_free() { block.end } else { block.start }
    }

    pub fn has_slabs(&self) -> bool {
        self.slabs.len() > 0
    }

    /// In the order of their addresses.
    pub fn slabs_at(&self, time: Nanos) -> Vec<Range<u64>> {
        let mut live = SlabSet::default();
        self.slabs
            .iter()
            .take_while(|(then, ..)| *then <= time)
            .for_each(|(_, slab, is_taken)| live.set(*slab, *is_taken));
        Slab::segments(live.0.values()).into_iter().map(|slab| slab.address.0..slab.end().0).collect()
    }

    /// How many changes had happened by `time`.
    pub fn position_at(&self, time: Nanos) -> usize {
        let Some(group) = self.groups.partition_point(|group| group.start <= time).checked_sub(1) else {
            return 0;
        };
        let (mut low, mut high) =
            (group * GROUP_LENGTH, ((group + 1) * GROUP_LENGTH).min(self.changes.len()));
        while low < high {
            let middle = low.midpoint(high);
            if self.time_of(middle) <= time { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The highest level from one position to another, both included.
    pub fn high(&self, positions: Range<usize>) -> High {
        let mut high = High { level: Bytes(0), position: positions.start };
        let first_group = positions.start.saturating_sub(1) / GROUP_LENGTH;
        for number in first_group..positions.end.div_ceil(GROUP_LENGTH) {
            let (group, start) = (&self.groups[number], number * GROUP_LENGTH);
            if group.high.level <= high.level {
                continue;
            }
            if (positions.start..=positions.end).contains(&group.high.position) {
                high = group.high;
                continue;
            }
            let mut level = group.level_before;
            for index in start..positions.end.min(start + GROUP_LENGTH) {
                let change = self.changes[index];
                level = change.apply(level, self.blocks[change.block()].size);
                if index + 1 >= positions.start && level > high.level {
                    high = High { level, position: index + 1 };
                }
            }
        }
        high
    }

    /// The indices of the blocks that were live after `position` changes, in order.
    pub fn live_at(&self, position: usize) -> Vec<u32> {
        let Some(last_allocation) =
            (0..position).map(|index| self.changes[index]).rfind(|change| !change.is_free())
        else {
            return Vec::new();
        };
        let (born, time) = (last_allocation.block() + 1, self.time_of(position - 1));
        let outlasting = self.blocks.iter().take(born).zip(0..).filter(|(block, _)| block.end > time);
        // Calls can share a time, and then only their order tells.
        let same_time = (position..self.changes.len()).take_while(|index| self.time_of(*index) == time);
        let about_to_go = same_time
            .map(|index| self.changes[index])
            .filter(|change| change.is_free() && change.block() < born);
        let mut live: Vec<_> = outlasting
            .map(|(_, index)| index)
            .chain(about_to_go.map(|change| change.block() as u32))
            .collect();
        live.sort_unstable();
        live
    }

    #[inline]
    fn change(&mut self, change: Change, size: Bytes, time: Nanos) {
        let (index, level_before) = (self.changes.len(), self.level);
        self.changes.push(change);
        self.level = change.apply(level_before, size);
        let high = High { level: self.level, position: index + 1 };
        if index.is_multiple_of(GROUP_LENGTH) {
            self.groups.push(Group { start: time, level_before, high });
        } else if high.level > self.groups[index / GROUP_LENGTH].high.level {
            self.groups.get_mut(index / GROUP_LENGTH).high = high;
        }
    }
}
