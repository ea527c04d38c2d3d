//! Decodes a code object's table from bytecode offsets to lines.

#[derive(Clone, Copy)]
pub enum Format {
    /// Python 3.9: the distance to each line's first instruction, and the change in line.
    Starts,
    /// Python 3.10: the length of each range of instructions, and its change in line.
    Ranges,
    /// From Python 3.11 on: entries of several shapes, with columns.
    Locations,
}

const NO_LINE_IN_RANGE: i8 = -128;
const FIRST_BYTE_OF_ENTRY: u8 = 0x80;

impl Format {
    /// `None` for an instruction that belongs to no line.
    pub fn line_at(self, table: &[u8], first_line: i64, offset_bytes: i64) -> Option<u32> {
        let pairs = table
            .as_chunks::<2>()
            .0
            .iter()
            .map(|[length, change]| (i64::from(*length), change.cast_signed()));
        let line = match self {
            Self::Starts => {
                let (mut start, mut line) = (0, first_line);
                for (distance, change) in pairs {
                    start += distance;
                    line += if start <= offset_bytes { change.into() } else { 0 };
                }
                Some(line)
            }
            Self::Ranges => {
                let ranges = pairs
                    .map(|(length, change)| (length, (change != NO_LINE_IN_RANGE).then_some(change.into())));
                search(ranges, first_line, offset_bytes)
            }
            Self::Locations => {
                let entries = table.chunk_by(|_, next| next & FIRST_BYTE_OF_ENTRY == 0);
                search(entries.map(location), first_line, offset_bytes)
            }
        };
        line?.try_into().ok()
    }
}

/// Each range is a length in bytes and a change in line, if it has a line.
fn search(ranges: impl Iterator<Item = (i64, Option<i64>)>, mut line: i64, offset_bytes: i64) -> Option<i64> {
    let mut end = 0;
    for (length, change) in ranges {
        (end, line) = (end + length, line + change.unwrap_or(0));
        if offset_bytes < end {
            return change.map(|_| line);
        }
    }
    None
}

/// The first byte has the entry's shape, and its length in instructions of two bytes.
fn location(entry: &[u8]) -> (i64, Option<i64>) {
    let change = match entry[0] >> 3 & 0xf {
        ..=9 => Some(0),
        shape @ 10..=12 => Some(i64::from(shape) - 10),
        13 | 14 => Some(signed_varint(&entry[1..])),
        _ => None,
    };
    (2 * (i64::from(entry[0] & 7) + 1), change)
}

/// Six bits a byte, lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let length = bytes.iter().take(5).take_while(|byte| **byte & 0x40 != 0).count() + 1;
    let value = bytes.iter().take(length).rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}

#[cfg(test)]
mod tests {
    use super::Format;

    fn lines(format: Format, table: &[u8], offsets: &[i64]) -> Vec<Option<u32>> {
        offsets.iter().map(|offset| format.line_at(table, 100, *offset)).collect()
    }

    #[test]
    fn each_format_follows_long_jumps_backward_steps_and_instructions_without_a_line() {
        let starts = [0, 1, 4, 127, 0, 73, 6, 0xfe];
        assert_eq!(lines(Format::Starts, &starts, &[0, 2, 4, 10]), [101, 101, 301, 299].map(Some));
        let ranges = [4, 1, 0, 127, 2, 73, 2, 0x80, 2, 0xfe];
        assert_eq!(
            lines(Format::Ranges, &ranges, &[2, 4, 6, 8, 10]),
            [Some(101), Some(301), None, Some(299), None]
        );
        // One line on, 200 lines on in the long form, no line, and 2 lines back without columns.
        let locations = [0xd9, 4, 9, 0xf0, 0x50, 0x06, 0, 1, 1, 0xf8, 0xe8, 5];
        assert_eq!(
            lines(Format::Locations, &locations, &[2, 4, 6, 8, 10]),
            [Some(101), Some(301), None, Some(299), None]
        );
    }
}
