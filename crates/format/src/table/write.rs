//! Puts events into a table's columns as they come.

use super::shape::Shape;
use super::{
    COLUMN_COUNT, Column, EXACT_TIME, MICROSECOND, NEW_SHAPE, NEXT_NANOSECOND, NOTE, SIZES, SLOTS, USE,
};
use crate::varint::{self, zigzag};
use crate::{Address, Call, Event, Nanos, Note, Use};

const RECENT_BITS: u32 = 8;

/// Reusable buffers for one run of events.
#[derive(Default)]
pub struct TableWriter {
    columns: [Vec<u8>; COLUMN_COUNT],
    time: u64,
    memory: Box<Memory>,
}

/// What later calls are stored against.
struct Memory {
    shapes: [Shape; SLOTS],
    /// Of each slot's latest call.
    addresses: [u64; SLOTS],
    sizes: [u64; SIZES],
    /// Allocations, by a hash of their address.
    recent: [Recent; 1 << RECENT_BITS],
    /// Those of the latest use.
    use_thread: u64,
    use_address: u64,
}

#[derive(Clone, Copy, Default)]
struct Recent {
    address: u64,
    size: u64,
    /// Its position in the table, from one.
    row: usize,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            shapes: [Shape::default(); _],
            addresses: [0; _],
            sizes: [0; _],
            recent: [Recent::default(); _],
            use_thread: 0,
            use_address: 0,
        }
    }
}

impl TableWriter {
    pub fn push(&mut self, event: &Event) {
        match event {
            Event::Allocation(call) => self.allocation(call),
            Event::Free(call) => self.free(call),
            Event::Note(time, note) => self.note(*time, note),
        }
    }

    #[inline(always)]
    pub fn allocation(&mut self, call: &Call) {
        let slot = self.common_fields(call, false);
        let (row, size) = (self.count(), call.size.0);
        let expected = std::mem::replace(&mut self.memory.sizes[call.stack.0 as usize % SIZES], size);
        *self.recent(call.address) = Recent { address: call.address.0, size, row };
        self.block(call, slot, 0, expected);
    }

    #[inline(always)]
    pub fn free(&mut self, call: &Call) {
        let slot = self.common_fields(call, true);
        match *self.recent(call.address) {
            Recent { address, size, row: row @ 1.. } if address == call.address.0 => {
                self.block(call, slot, self.count() - row, size)
            }
            _ => self.block(call, slot, 0, self.memory.sizes[call.stack.0 as usize % SIZES]),
        }
    }

    pub fn note(&mut self, time: Nanos, note: &Note) {
        if let Note::Use(used) = note {
            return self.block_use(time, used);
        }
        self.columns[Column::Slot as usize].push(NOTE);
        self.time(time);
        let json = serde_json::to_vec(note).expect("a note is plain data");
        varint::put_bytes(&mut self.columns[Column::Note as usize], &json);
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.columns[Column::Slot as usize].len()
    }

    /// Each column that has any values, after its ID.
    pub fn columns(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (0..).zip(self.columns.iter().map(Vec::as_slice)).filter(|(_, column)| !column.is_empty())
    }

    pub fn clear(&mut self) {
        if self.count() > 0 {
            (self.time, *self.memory) = Default::default();
            self.columns.iter_mut().for_each(Vec::clear);
        }
    }

    fn block_use(&mut self, time: Nanos, used: &Use) {
        self.columns[Column::Slot as usize].push(USE);
        self.time(time);
        let thread = u64::from(used.thread.0);
        let thread_before = std::mem::replace(&mut self.memory.use_thread, thread);
        self.value(Column::UseAccess, used.access as u64);
        self.value(Column::UseThread, zigzag(thread.wrapping_sub(thread_before)));
        self.value(Column::UseStack, used.stack.0.into());
        match *self.recent(used.block) {
            Recent { address, row: row @ 1.., .. } if address == used.block.0 => {
                self.value(Column::UseReference, (self.count() - row) as u64)
            }
            _ => {
                let before = std::mem::replace(&mut self.memory.use_address, used.block.0);
                self.value(Column::UseReference, 0);
                self.value(Column::UseAddress, zigzag(used.block.0.wrapping_sub(before)));
            }
        }
    }

    /// Returns the slot of the call's shape.
    #[inline(always)]
    fn common_fields(&mut self, call: &Call, is_free: bool) -> usize {
        let shape = Shape::of(call, is_free);
        let first = (shape.hash() >> (u64::BITS - SLOTS.ilog2())) as usize;
        let (slot, code) = match [first, first ^ 1] {
            [slot, _] if self.memory.shapes[slot].equals(&shape) => (slot, slot as u8),
            [_, slot] if self.memory.shapes[slot].equals(&shape) => (slot, slot as u8),
            slots => self.define(shape, slots),
        };
        self.columns[Column::Slot as usize].push(code);
        self.time(call.time);
        self.value(Column::Stack, call.stack.0.into());
        if shape.has_rounding() {
            self.value(Column::Rounding, call.rounding_bytes.into());
        }
        slot % SLOTS
    }

    /// Takes the slot of a similar shape, or an unused one, or else either.
    #[cold]
    fn define(&mut self, shape: Shape, slots: [usize; 2]) -> (usize, u8) {
        let like = |other: Shape| slots.into_iter().find(|slot| self.memory.shapes[*slot].resembles(&other));
        let either = slots[self.count().count_ones() as usize % 2];
        let slot = like(shape).or_else(|| like(Shape::default())).unwrap_or(either);
        let before = std::mem::replace(&mut self.memory.shapes[slot], shape);
        for (new, old) in shape.fields().into_iter().zip(before.fields()) {
            self.value(Column::Shape, zigzag(new.wrapping_sub(old)));
        }
        (slot, slot as u8 | NEW_SHAPE)
    }

    #[inline(always)]
    fn block(&mut self, call: &Call, slot: usize, distance: usize, expected_size: u64) {
        self.value(Column::Reference, (distance as u64) << 1 | u64::from(call.size.0 == expected_size));
        let previous = std::mem::replace(&mut self.memory.addresses[slot], call.address.0);
        if distance == 0 {
            self.value(Column::Address, zigzag(call.address.0.wrapping_sub(previous)));
        }
        if call.size.0 != expected_size {
            self.value(Column::Size, call.size.0);
        }
    }

    #[inline(always)]
    fn time(&mut self, Nanos(time): Nanos) {
        let before = std::mem::replace(&mut self.time, time);
        let step = time.wrapping_sub(before);
        let is_small = step <= NEXT_NANOSECOND;
        // Which of the two it is cannot be predicted, so neither takes a branch.
        if is_small | (time > before) & time.is_multiple_of(MICROSECOND) {
            let microseconds = (time / MICROSECOND).wrapping_sub(before / MICROSECOND);
            let code = std::hint::select_unpredictable(is_small, step, microseconds.wrapping_add(EXACT_TIME));
            self.value(Column::Time, code);
        } else {
            self.value(Column::Time, EXACT_TIME);
            self.value(Column::ExactTime, zigzag(step));
        }
    }

    #[inline(always)]
    fn recent(&mut self, address: Address) -> &mut Recent {
        let hash = address.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &mut self.memory.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize]
    }

    #[inline(always)]
    fn value(&mut self, column: Column, value: u64) {
        varint::put(&mut self.columns[column as usize], value);
    }
}
