//! Other tools' files, in and out. Whatever is read comes as the items of a snapshot, so there is
//! one analysis for all.

mod error;
pub mod export;
mod gzip;
mod log;
mod pickle;
mod pytorch;

use std::io::{Cursor, Read};

use vramtrace_format::{Item, OpenError, Reader};

pub use error::ReadError;
pub use log::{Column, LogError, LogOptions, utc_offset_minutes};
pub use pickle::PickleError;

pub type Items<'a> = Box<dyn Iterator<Item = Result<Item, ReadError>> + 'a>;

const BEGINNING_BYTES: u64 = 64;

/// Recognises a file by its content.
pub fn read<'a>(input: impl Read + 'a, options: &LogOptions) -> Result<Items<'a>, ReadError> {
    let (beginning, whole) = peek(input)?;
    if beginning.starts_with(&gzip::MAGIC) {
        let (beginning, whole) = peek(gzip::Expanded::new(whole))?;
        return read_plain(&beginning, whole, options);
    }
    read_plain(&beginning, whole, options)
}

/// Whether a file that begins so is a snapshot as it was recorded, which can be followed as it grows.
pub fn is_snapshot(beginning: &[u8]) -> bool {
    !matches!(Reader::new(beginning), Err(OpenError::Foreign))
}

fn peek(mut input: impl Read) -> Result<(Vec<u8>, impl Read), ReadError> {
    let mut beginning = Vec::new();
    input.by_ref().take(BEGINNING_BYTES).read_to_end(&mut beginning)?;
    Ok((beginning.clone(), Cursor::new(beginning).chain(input)))
}

fn read_plain<'a>(
    beginning: &[u8],
    input: impl Read + 'a,
    options: &LogOptions,
) -> Result<Items<'a>, ReadError> {
    match beginning {
        _ if is_snapshot(beginning) => Ok(Box::new(Reader::new(input)?.map(|item| Ok(item?)))),
        [pickle::PROTO, ..] => Ok(Box::new(pytorch::read(input)?.map(Ok))),
        [b'P', b'K', 3, 4, ..] => Err(ReadError::Zip),
        _ => Ok(Box::new(log::read(input, options)?)),
    }
}
