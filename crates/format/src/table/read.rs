//! Turns a table's columns back into events.

use super::shape::{self, Fields, HAS_ROUNDING, IS_FREE};
use super::{
    COLUMN_COUNT, Column, EXACT_TIME, MICROSECOND, NEW_SHAPE, NEXT_NANOSECOND, NOTE, SAME_TIME, SIZES, SLOTS,
    USE,
};
use crate::varint::{Cursor, Malformed, narrow, unzigzag};
use crate::{Access, Address, Bytes, Call, Event, Nanos, Note, StackId, ThreadId, Use};

/// Reads a table that fills `input`, if it holds at most `limit` events.
pub fn read_events(mut input: Cursor<'_>, limit: usize) -> Result<Vec<Event>, Malformed> {
    let count = input.number()?;
    let mut reader = TableReader {
        columns: Default::default(),
        time: 0,
        slots: [Slot::default(); _],
        sizes: [Bytes(0); _],
        use_thread: 0,
        use_address: 0,
    };
    while !input.0.is_empty() {
        let (id, bytes) = (input.number()?, input.bytes()?);
        // Columns from a later version are passed over.
        if let Some(column) = usize::try_from(id).ok().and_then(|id| reader.columns.get_mut(id)) {
            *column = Cursor(bytes);
        }
    }
    let codes = reader.columns[Column::Slot as usize].0;
    if count != codes.len() as u64 || codes.len() > limit {
        return Err(Malformed);
    }
    let mut events = Vec::with_capacity(codes.len());
    for code in codes {
        reader.event(*code, &mut events)?;
    }
    Ok(events)
}

struct TableReader<'a> {
    columns: [Cursor<'a>; COLUMN_COUNT],
    time: u64,
    slots: [Slot; SLOTS],
    sizes: [Bytes; SIZES],
    use_thread: u64,
    use_address: u64,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    fields: Fields,
    /// Has the shape's fields.
    call: Call,
    address: Address,
}

impl TableReader<'_> {
    #[inline(always)]
    fn event(&mut self, code: u8, events: &mut Vec<Event>) -> Result<(), Malformed> {
        let (time, slot) = (self.time()?, usize::from(code) % SLOTS);
        match code {
            ..NEW_SHAPE => {}
            NEW_SHAPE..NOTE => self.define(slot)?,
            NOTE => {
                let json = self.columns[Column::Note as usize].bytes()?;
                events.push(Event::Note(time, serde_json::from_slice(json).map_err(|_| Malformed)?));
                return Ok(());
            }
            USE => return self.block_use(time, events),
            _ => return Err(Malformed),
        }
        let (flags, stack) = (self.slots[slot].fields[0], StackId(narrow(self.value(Column::Stack)?)?));
        let rounding_bytes =
            if flags & HAS_ROUNDING != 0 { narrow(self.value(Column::Rounding)?)? } else { 0 };
        let (reference, latest_size) = (self.value(Column::Reference)?, stack.0 as usize % SIZES);
        let (address, expected_size) = match narrow::<usize>(reference >> 1)? {
            0 => {
                let step = unzigzag(self.value(Column::Address)?);
                (Address(self.slots[slot].address.0.wrapping_add(step)), self.sizes[latest_size])
            }
            distance => match events.get(events.len().wrapping_sub(distance)) {
                Some(Event::Allocation(call) | Event::Free(call)) => (call.address, call.size),
                _ => return Err(Malformed),
            },
        };
        let size = if reference & 1 == 1 { expected_size } else { Bytes(self.value(Column::Size)?) };
        self.slots[slot].address = address;
        let call = Call { time, stack, address, size, rounding_bytes, ..self.slots[slot].call };
        if flags & IS_FREE != 0 {
            events.push(Event::Free(call));
        } else {
            self.sizes[latest_size] = size;
            events.push(Event::Allocation(call));
        }
        Ok(())
    }

    #[inline(never)]
    fn block_use(&mut self, time: Nanos, events: &mut Vec<Event>) -> Result<(), Malformed> {
        self.use_thread = self.use_thread.wrapping_add(unzigzag(self.value(Column::UseThread)?));
        let block = match narrow::<usize>(self.value(Column::UseReference)?)? {
            0 => {
                self.use_address = self.use_address.wrapping_add(unzigzag(self.value(Column::UseAddress)?));
                Address(self.use_address)
            }
            distance => match events.get(events.len().wrapping_sub(distance)) {
                Some(Event::Allocation(call)) => call.address,
                _ => return Err(Malformed),
            },
        };
        let used = Use {
            block,
            access: Access::from_code(self.value(Column::UseAccess)?),
            thread: ThreadId(narrow(self.use_thread)?),
            stack: StackId(narrow(self.value(Column::UseStack)?)?),
        };
        events.push(Event::Note(time, Box::new(Note::Use(used))));
        Ok(())
    }

    #[cold]
    fn define(&mut self, slot: usize) -> Result<(), Malformed> {
        let Slot { fields, call, .. } = &mut self.slots[slot];
        for field in fields.iter_mut() {
            *field = field.wrapping_add(unzigzag(self.columns[Column::Shape as usize].number()?));
        }
        *call = shape::call_of(*fields)?;
        Ok(())
    }

    #[inline(always)]
    fn time(&mut self) -> Result<Nanos, Malformed> {
        self.time = match self.value(Column::Time)? {
            step @ (SAME_TIME | NEXT_NANOSECOND) => self.time.wrapping_add(step),
            EXACT_TIME => self.time.wrapping_add(unzigzag(self.value(Column::ExactTime)?)),
            code => (self.time / MICROSECOND).wrapping_add(code - EXACT_TIME).wrapping_mul(MICROSECOND),
        };
        Ok(Nanos(self.time))
    }

    #[inline(always)]
    fn value(&mut self, column: Column) -> Result<u64, Malformed> {
        self.columns[column as usize].number()
    }
}
