//! Copies a file name, a function name and a line out of a code object.

use std::slice;

use super::layout::Layout;

const TYPE_OF_OBJECT: usize = 8;
/// Of a string or of bytes.
const LENGTH: usize = 16;
const CONTENTS_OF_BYTES: usize = 32;
const STATE_OF_STRING: usize = 32;
const IS_COMPACT: u32 = 0x20;
const IS_ASCII: u32 = 0x40;
const MAX_CHARACTERS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: Option<String>,
    pub function: Option<String>,
    pub line: Option<u32>,
}

/// The addresses of the types whose objects are read. Nothing is read from an object of another type.
#[derive(Clone, Copy)]
pub struct Types {
    pub code: usize,
    pub string: usize,
    pub bytes: usize,
}

/// # Safety
///
/// `base` plus `offset` must hold a `T`.
#[inline]
pub unsafe fn field<T: Copy>(base: usize, offset: usize) -> T {
    // SAFETY: Passed on from the caller.
    unsafe { ((base + offset) as *const T).read() }
}

/// # Safety
///
/// `object` must be null, or a live Python object.
pub unsafe fn has_type(object: usize, wanted: usize) -> bool {
    // SAFETY: Every object has its type there.
    object != 0 && unsafe { field::<usize>(object, TYPE_OF_OBJECT) } == wanted
}

impl SourceLine {
    /// `offset_bytes` is negative before the first instruction.
    ///
    /// # Safety
    ///
    /// `code` must be a live code object with this layout.
    pub(super) unsafe fn read(layout: &Layout, types: Types, code: usize, offset_bytes: i64) -> Self {
        // SAFETY: A code object holds references to its names and its table, none of which ever changes.
        unsafe {
            let table: usize = field(code, layout.line_table);
            let table = has_type(table, types.bytes).then(|| {
                slice::from_raw_parts((table + CONTENTS_OF_BYTES) as *const u8, field(table, LENGTH))
            });
            let first_line: i32 = field(code, layout.first_line);
            let line = match offset_bytes {
                ..0 => first_line.try_into().ok(),
                _ => {
                    table.and_then(|table| layout.line_format.line_at(table, first_line.into(), offset_bytes))
                }
            };
            Self {
                file: text(layout, types, field(code, layout.file)),
                function: text(layout, types, field(code, layout.name)),
                line: line.filter(|line| *line > 0),
            }
        }
    }
}

/// # Safety
///
/// `string` must be null, or a live Python object.
unsafe fn text(layout: &Layout, types: Types, string: usize) -> Option<String> {
    // SAFETY: A compact string has its characters right behind its header, at the width that it states.
    unsafe {
        let state = has_type(string, types.string).then(|| field::<u32>(string, STATE_OF_STRING))?;
        let length = Some(field(string, LENGTH))
            .filter(|length| *length <= MAX_CHARACTERS && state & IS_COMPACT != 0)?;
        let start = string + layout.characters[usize::from(state & IS_ASCII == 0)];
        let code_point = |index: usize| match state >> 2 & 7 {
            4 => field::<u32>(start, 4 * index),
            2 => field::<u16>(start, 2 * index).into(),
            _ => field::<u8>(start, index).into(),
        };
        Some(
            (0..length)
                .map(|index| char::from_u32(code_point(index)).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        )
    }
}
