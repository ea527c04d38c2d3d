//! Writes and reads a packed table of events, which `docs/format.md` specifies.
//!
//! Most of a call is the same as in some recent call, and is stored once as a *shape*. Most addresses
//! were named by a recent event, and are stored as the distance back to it. In a loop both repeat, so
//! their columns compress to almost nothing.

mod read;
mod shape;
mod write;

pub use read::read_events;
pub use write::TableWriter;

/// The discriminants are the column IDs in the file.
#[derive(Clone, Copy)]
enum Column {
    Slot,
    Time,
    Stack,
    Reference,
    Address,
    Size,
    Rounding,
    Shape,
    ExactTime,
    Note,
    UseAccess,
    UseThread,
    UseStack,
    UseReference,
    UseAddress,
}

const COLUMN_COUNT: usize = Column::UseAddress as usize + 1;

/// Values of [`Column::Slot`]: a slot's number, the same plus `NEW_SHAPE`, `NOTE` or `USE`.
const SLOTS: usize = 64;
const NEW_SHAPE: u8 = 64;
const NOTE: u8 = 128;
const USE: u8 = 129;

/// Values of [`Column::Time`]. Each one above these stands for a further microsecond.
const SAME_TIME: u64 = 0;
const NEXT_NANOSECOND: u64 = 1;
const EXACT_TIME: u64 = 2;
const MICROSECOND: u64 = 1000;

/// The latest allocation's size is remembered for each stack's ID modulo this.
const SIZES: usize = 1024;

/// Rounds times to those that a table stores in the fewest bits. An event gets the start of its
/// microsecond, or else the nanosecond after the event before, so that times still tell the order.
#[derive(Default)]
pub struct TimeRounder {
    exact: u64,
    rounded: u64,
}

impl TimeRounder {
    /// A time that is not later than all before it gets the same result as the latest.
    #[inline]
    pub fn round(&mut self, crate::Nanos(time): crate::Nanos) -> crate::Nanos {
        let next = self.rounded + u64::from(time > self.exact);
        (self.exact, self.rounded) = (self.exact.max(time), next.max(time - time % MICROSECOND));
        crate::Nanos(self.rounded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::varint::{self, Cursor, Malformed};
    use crate::{Event, Nanos, Note};

    #[test]
    fn rounded_times_keep_their_microsecond_and_their_order() {
        let mut rounder = TimeRounder::default();
        let rounded = [1500, 1700, 1700, 1600, 1900, 4321].map(|time| rounder.round(Nanos(time)).0);
        assert_eq!(rounded, [1000, 1001, 1001, 1001, 1002, 4000]);
    }

    #[test]
    fn columns_and_notes_from_a_later_version_are_passed_over() {
        let mut bytes = vec![1, Column::Slot as u8, 1, NOTE, Column::Time as u8, 1, 0, 99, 2, 7, 7];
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

    #[test]
    fn a_reference_to_before_the_table_is_refused() {
        let table =
            |reference| [1, 0, 1, 0, 1, 1, 0, 2, 1, 0, Column::Reference as u8, 1, reference, 4, 1, 0];
        assert!(read_events(Cursor(&table(1)), 1).is_ok());
        assert_eq!(read_events(Cursor(&table(3)), 1), Err(Malformed));
    }
}
