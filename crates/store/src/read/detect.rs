//! Recognises a file by its content, and hands it to its decoder.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use vramtrace_format::{Item, OpenError, Reader};
use vramtrace_interop::{LogOptions, is_pickle, read_log, read_pytorch};

use super::{ReadError, gzip};

pub type Items<'a> = Box<dyn Iterator<Item = Result<Item, ReadError>> + 'a>;

const BEGINNING_BYTES: u64 = 64;

pub fn items<'a>(input: impl Read + 'a, options: &LogOptions) -> Result<Items<'a>, ReadError> {
    let (beginning, whole) = peek(input)?;
    if beginning.starts_with(&gzip::MAGIC) {
        let (beginning, whole) = peek(gzip::Expanded::new(whole))?;
        return plain_items(&beginning, whole, options);
    }
    plain_items(&beginning, whole, options)
}

/// Whether `path` is a regular file with a snapshot in it, as it was recorded.
pub fn holds_snapshot(path: &Path) -> bool {
    path.is_file()
        && File::open(path)
            .and_then(peek)
            .is_ok_and(|(beginning, _)| !beginning.is_empty() && is_snapshot(&beginning))
}

/// The format version, if `path` is a regular file with a snapshot in it.
pub fn snapshot_version(path: &Path) -> Option<u32> {
    Reader::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?).ok()?.version()
}

/// A temporary file with the snapshot that is gzipped in `input`. `None` if that is anything else.
pub(super) fn expanded_snapshot(input: impl Read) -> Result<Option<File>, ReadError> {
    let (beginning, whole) = peek(input)?;
    if !beginning.starts_with(&gzip::MAGIC) {
        return Ok(None);
    }
    let (beginning, mut whole) = peek(gzip::Expanded::new(whole))?;
    let mut copy = is_snapshot(&beginning).then(tempfile::tempfile).transpose()?;
    copy.as_mut().map(|copy| io::copy(&mut whole, copy)).transpose()?;
    Ok(copy)
}

/// Whether a file that begins so is a snapshot as it was recorded, or may yet become one.
pub(super) fn is_snapshot(beginning: &[u8]) -> bool {
    !matches!(Reader::new(beginning), Err(OpenError::Foreign))
}

fn peek<R: Read>(mut input: R) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut beginning = Vec::new();
    input.by_ref().take(BEGINNING_BYTES).read_to_end(&mut beginning)?;
    Ok((beginning.clone(), Cursor::new(beginning).chain(input)))
}

fn plain_items<'a>(
    beginning: &[u8],
    input: impl Read + 'a,
    options: &LogOptions,
) -> Result<Items<'a>, ReadError> {
    match beginning {
        _ if is_snapshot(beginning) => Ok(Box::new(Reader::new(input)?.map(|item| Ok(item?)))),
        _ if is_pickle(beginning) => Ok(Box::new(read_pytorch(input)?.map(Ok))),
        [b'P', b'K', 3, 4, ..] => Err(ReadError::Zip),
        _ => Ok(Box::new(read_log(input, options)?.map(|item| Ok(item?)))),
    }
}
