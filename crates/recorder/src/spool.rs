//! The file in memory through which `vramtrace attach` and the recorder talk.
//!
//! It needs no path, socket or user that the two share: the process makes it, and `attach` opens it under `/proc`.
//! `attach` writes the first record, and the recorder all others. `attach` gives back the memory of those that it
//! has read. It holds a lock for as long as it wants the recording, which the kernel lifts if it is killed.
//! The recorder closes the file once its hooks are out.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Mutex;
use std::time::Duration;

use crate::os;

/// A kind, and the length of what follows in four bytes.
const HEADER_BYTES: u64 = 5;
/// The recorder waits while this much is unread, as it would for a slow disk.
const MAX_UNREAD_BYTES: u64 = 16 << 20;
const PAUSE: Duration = Duration::from_millis(5);

/// An earlier release's recorder may still be in the process, so no kind ever changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Kind {
    /// `VRAMTRACE_*` variables, as a line of `NAME=value` for each.
    Request = b'Q',
    /// Why there will be no recording.
    Refusal = b'R',
    /// Calls are being recorded.
    Began = b'B',
    /// Whole chunks of the recording.
    Chunks = b'C',
    /// Lines for standard error.
    Messages = b'M',
}

const KINDS: [Kind; 5] = [Kind::Request, Kind::Refusal, Kind::Began, Kind::Chunks, Kind::Messages];

pub struct Record {
    /// `None` for a kind of a later release.
    pub kind: Option<Kind>,
    pub contents: Vec<u8>,
    /// Where the next record starts.
    pub end: u64,
}

pub fn encode(kind: Kind, contents: &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::try_from(contents.len()).map_err(io::Error::other)?;
    Ok([&[kind as u8][..], &length.to_le_bytes(), contents].concat())
}

/// `None` until the record at `offset` is whole.
pub fn read(file: &File, offset: u64) -> io::Result<Option<Record>> {
    let (length, mut header) = (file.metadata()?.len(), [0; HEADER_BYTES as usize]);
    if offset + HEADER_BYTES > length {
        return Ok(None);
    }
    file.read_exact_at(&mut header, offset)?;
    let [kind, size @ ..] = header;
    let end = offset + HEADER_BYTES + u64::from(u32::from_le_bytes(size));
    if end > length {
        return Ok(None);
    }
    let mut contents = vec![0; u32::from_le_bytes(size) as usize];
    file.read_exact_at(&mut contents, offset + HEADER_BYTES)?;
    Ok(Some(Record { kind: KINDS.into_iter().find(|known| *known as u8 == kind), contents, end }))
}

/// The recorder's end.
pub(crate) struct Spool {
    file: Mutex<Option<File>>,
    inode: Option<(u64, u64)>,
}

impl Spool {
    /// The file's position must be at its end.
    pub fn new(file: File) -> Self {
        Self { inode: inode(&file), file: Mutex::new(Some(file)) }
    }

    pub fn request(&self) -> io::Result<String> {
        let record =
            self.with_file(|file| read(file, 0))?.filter(|record| record.kind == Some(Kind::Request));
        String::from_utf8(record.ok_or(io::ErrorKind::InvalidData)?.contents).map_err(io::Error::other)
    }

    pub fn is_wanted(&self) -> bool {
        self.with_file(|file| Ok(matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))))
            .unwrap_or(false)
    }

    pub fn write(&self, kind: Kind, contents: &[u8]) -> io::Result<()> {
        let record = encode(kind, contents)?;
        self.with_file(|mut file| file.write_all(&record))
    }

    pub fn write_chunks(&self, chunks: &[u8]) -> io::Result<()> {
        const BLOCK_BYTES: u64 = 512;
        while self.with_file(File::metadata)?.blocks() * BLOCK_BYTES > MAX_UNREAD_BYTES && self.is_wanted() {
            std::thread::sleep(PAUSE);
        }
        self.write(Kind::Chunks, chunks)
    }

    pub fn close(&self) {
        if self.with_file(|_| Ok(())).is_ok() {
            os::lock(&self.file).take();
        }
    }

    /// A daemon may close every descriptor, and open a file of its own under the same number.
    fn with_file<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let mut file = os::lock(&self.file);
        std::mem::forget(file.take_if(|file| inode(file) != self.inode));
        work(
            file.as_ref()
                .ok_or_else(|| io::Error::other("the program has closed the recorder's descriptor"))?,
        )
    }
}

fn inode(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
