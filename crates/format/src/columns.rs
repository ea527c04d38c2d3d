//! Events as columns of varints. A loop repeats the same values, so each column compresses to
//! almost nothing.

use crate::varint::{self, Cursor, Malformed};
use crate::{
    Address, Bytes, Call, CallResult, Event, Nanos, Note, StackId, StepId, StepKinds, TagSetId, ThreadId,
};

/// The discriminants are the column IDs in the file.
#[derive(Clone, Copy)]
enum Column {
    Kind,
    Time,
    Thread,
    Stack,
    Api,
    Place,
    Stream,
    Address,
    Size,
    Result,
    Note,
    Tags,
    Step,
    Outlived,
    Rounding,
}

const COLUMN_COUNT: usize = Column::Rounding as usize + 1;

const ALLOCATION: u64 = 1;
const FREE: u64 = 2;
const NOTE: u64 = 3;

/// Reusable buffers for one run of events.
#[derive(Default)]
pub struct ColumnWriter {
    columns: [Vec<u8>; COLUMN_COUNT],
    previous: [u64; COLUMN_COUNT],
    count: usize,
}

impl ColumnWriter {
    #[inline]
    pub fn push(&mut self, event: &Event) {
        self.count += 1;
        self.difference(Column::Time, event.time().0);
        match event {
            Event::Allocation(call) => self.call(ALLOCATION, call),
            Event::Free(call) => self.call(FREE, call),
            Event::Note(_, note) => self.note(note),
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Appends the events pushed so far to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        varint::put(out, self.count as u64);
        for (id, column) in
            self.columns.iter().enumerate().filter(|(_, column)| column.iter().any(|byte| *byte != 0))
        {
            varint::put(out, id as u64);
            varint::put_bytes(out, column);
        }
    }

    pub fn clear(&mut self) {
        (self.count, self.previous) = Default::default();
        self.columns.iter_mut().for_each(Vec::clear);
    }

    fn note(&mut self, note: &Note) {
        self.value(Column::Kind, NOTE);
        let json = serde_json::to_vec(note).expect("a note is plain data");
        varint::put_bytes(&mut self.columns[Column::Note as usize], &json);
    }

    fn call(&mut self, kind: u64, call: &Call) {
        self.value(Column::Kind, kind);
        self.difference(Column::Thread, call.thread.0.into());
        self.value(Column::Stack, call.stack.0.into());
        self.value(Column::Api, call.api.into());
        self.value(Column::Place, call.place.into());
        self.difference(Column::Stream, call.stream.into());
        self.difference(Column::Address, call.address.0);
        self.value(Column::Size, call.size.0);
        self.value(Column::Result, call.result.0.into());
        if kind == ALLOCATION {
            self.value(Column::Tags, call.tags.0.into());
            self.difference(Column::Step, call.step.0.into());
            self.value(Column::Outlived, call.outlived.0.into());
            self.value(Column::Rounding, call.rounding_bytes.into());
        }
    }

    #[inline]
    fn value(&mut self, column: Column, value: u64) {
        varint::put(&mut self.columns[column as usize], value);
    }

    #[inline]
    fn difference(&mut self, column: Column, value: u64) {
        let previous = std::mem::replace(&mut self.previous[column as usize], value);
        self.value(column, varint::zigzag(value.wrapping_sub(previous)));
    }
}

/// Reads what [`ColumnWriter::write`] wrote, if it holds at most `limit` events.
pub fn read_events(mut input: Cursor<'_>, limit: usize) -> Result<Vec<Event>, Malformed> {
    let count = input.number()?;
    let mut reader = ColumnReader::default();
    while !input.0.is_empty() {
        let (id, bytes) = (input.number()?, input.bytes()?);
        // Columns from a later version are passed over.
        if let Some(column) = usize::try_from(id).ok().and_then(|id| reader.columns.get_mut(id)) {
            *column = Some(Cursor(bytes));
        }
    }
    let kinds = reader.columns[Column::Kind as usize].unwrap_or_default().0.len();
    if count > kinds.min(limit) as u64 {
        return Err(Malformed);
    }
    let mut events = Vec::with_capacity(count as usize);
    for _ in 0..count {
        events.push(reader.event()?);
    }
    Ok(events)
}

#[derive(Default)]
struct ColumnReader<'a> {
    /// An absent column holds only zeros.
    columns: [Option<Cursor<'a>>; COLUMN_COUNT],
    previous: [u64; COLUMN_COUNT],
}

impl ColumnReader<'_> {
    #[inline(always)]
    fn event(&mut self) -> Result<Event, Malformed> {
        let time = Nanos(self.difference(Column::Time)?);
        match self.value(Column::Kind)? {
            ALLOCATION => Ok(Event::Allocation(Call {
                tags: TagSetId(narrow(self.value(Column::Tags)?)?),
                step: StepId(narrow(self.difference(Column::Step)?)?),
                outlived: StepKinds(narrow(self.value(Column::Outlived)?)?),
                rounding_bytes: narrow(self.value(Column::Rounding)?)?,
                ..self.call(time)?
            })),
            FREE => Ok(Event::Free(self.call(time)?)),
            NOTE => {
                let json = self.columns[Column::Note as usize].as_mut().ok_or(Malformed)?.bytes()?;
                let note: Note = serde_json::from_slice(json).map_err(|_| Malformed)?;
                Ok(Event::Note(time, Box::new(note)))
            }
            _ => Err(Malformed),
        }
    }

    #[inline(always)]
    fn call(&mut self, time: Nanos) -> Result<Call, Malformed> {
        Ok(Call {
            time,
            thread: ThreadId(narrow(self.difference(Column::Thread)?)?),
            stack: StackId(narrow(self.value(Column::Stack)?)?),
            api: self.value(Column::Api)?.into(),
            place: self.value(Column::Place)?.into(),
            stream: self.difference(Column::Stream)?.into(),
            address: Address(self.difference(Column::Address)?),
            size: Bytes(self.value(Column::Size)?),
            result: CallResult(narrow(self.value(Column::Result)?)?),
            ..Call::default()
        })
    }

    #[inline(always)]
    fn value(&mut self, column: Column) -> Result<u64, Malformed> {
        // `map_or` would not be inlined, and costs a third of the decoding.
        let Some(values) = &mut self.columns[column as usize] else { return Ok(0) };
        values.number()
    }

    #[inline(always)]
    fn difference(&mut self, column: Column) -> Result<u64, Malformed> {
        let difference = varint::unzigzag(self.value(column)?);
        let previous = &mut self.previous[column as usize];
        *previous = previous.wrapping_add(difference);
        Ok(*previous)
    }
}

#[inline]
fn narrow<T: TryFrom<u64>>(value: u64) -> Result<T, Malformed> {
    T::try_from(value).map_err(|_| Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_and_notes_from_a_later_version_are_passed_over() {
        let mut bytes = vec![1, Column::Kind as u8, 1, NOTE as u8, 99, 2, 7, 7];
        let mut notes = Vec::new();
        varint::put_bytes(&mut notes, br#"{"kind":"later","field":1}"#);
        bytes.push(Column::Note as u8);
        varint::put_bytes(&mut bytes, &notes);
        let expected = Event::Note(Nanos(0), Box::new(Note::Unknown));
        assert_eq!(read_events(Cursor(&bytes), 1), Ok(vec![expected]));
    }

    #[test]
    fn a_count_beyond_the_data_is_refused_before_memory_is_reserved() {
        let mut bytes = Vec::new();
        varint::put(&mut bytes, u64::MAX);
        assert_eq!(read_events(Cursor(&bytes), usize::MAX), Err(Malformed));
    }
}
