//! Reads a plain table of events, as version 1 of the format has them: a column of varints for each field.

use crate::varint::{self, Cursor, Malformed, narrow};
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

/// Reads a table that fills `input`, if it holds at most `limit` events.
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
