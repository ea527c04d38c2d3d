//! Reads a snapshot one chunk at a time, and finds the next intact chunk after damage.

use std::io::{self, Read};

use crate::framing::{
    self, CHUNK_HEADER_BYTES, CHUNK_MAGIC, ChunkHeader, Encoding, FILE_HEADER_BYTES, FILE_MAGIC,
    FORMAT_VERSION,
};
use crate::varint::Cursor;
use crate::{Chunk, ChunkKind, Coverage, EventIndex, Provenance, Source, StretchHead, chunk};

const READ_AHEAD_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the file is empty")]
    Empty,
    #[error("the file is cut off inside its header, after {0} bytes")]
    CutInHeader(usize),
    #[error("not a vramtrace snapshot")]
    Foreign,
    #[error("the snapshot's header is corrupt")]
    CorruptHeader,
    #[error(
        "the snapshot has format version {0}, and this vramtrace reads up to version {FORMAT_VERSION}: upgrade vramtrace"
    )]
    NewerVersion(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is a chunk")]
pub enum Item {
    Chunk(Source, Chunk),
    Damage(Damage),
    /// No snapshot stores these two. Each replaces an earlier one.
    Coverage(Coverage),
    Provenance(Provenance),
}

/// Bytes of the file that hold no intact chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    pub offset: u64,
    pub length: u64,
    /// Nothing intact follows. In a file that is being written, the rest may yet arrive.
    pub is_tail: bool,
}

pub struct Stored<'a> {
    pub offset: u64,
    /// `None` for a kind from a later version.
    pub kind: Option<ChunkKind>,
    pub item: Option<Item>,
    pub bytes: &'a [u8],
}

/// What a chunk is, as far as that is cheap to tell.
#[expect(clippy::large_enum_variant, reason = "each is taken apart at once")]
pub enum Glance {
    Events(std::ops::Range<EventIndex>),
    Stretch(StretchHead),
    Checkpoint,
    Waypoint,
    /// Any other chunk, or damage.
    Item(Item),
}

pub struct Reader<R> {
    input: R,
    version: Option<u32>,
    wanted: &'static [ChunkKind],
    buffer: Vec<u8>,
    /// How much of `buffer` has been consumed.
    start: usize,
    /// The file offset of `buffer[start]`.
    offset: u64,
    decompressor: zstd::bulk::Decompressor<'static>,
    raw: Vec<u8>,
}

impl<R: Read> Reader<R> {
    /// Checks the file header. `input` needs no buffering of its own.
    pub fn new(input: R) -> Result<Self, OpenError> {
        let mut reader = Self::resume(input, 0)?;
        let start = reader.peek(FILE_HEADER_BYTES)?;
        let Some(header) = start.first_chunk() else {
            return Err(match start.len() {
                0 => OpenError::Empty,
                length if start.iter().zip(FILE_MAGIC).all(|(found, magic)| *found == magic) => {
                    OpenError::CutInHeader(length)
                }
                _ => OpenError::Foreign,
            });
        };
        let header = &{ *header };
        reader.version = framing::file_version(header);
        match reader.version {
            Some(1..=FORMAT_VERSION) => reader.consume(FILE_HEADER_BYTES),
            Some(version) if version > FORMAT_VERSION => return Err(OpenError::NewerVersion(version)),
            // Either a version's checksum or the bytes before it are still there, so only the other part
            // was hit. The header is left unconsumed and comes out as damage.
            _ if (1..=FORMAT_VERSION)
                .map(framing::header_of_version)
                .any(|intact| header[12..] == intact[12..] || header[..12] == intact[..12]) => {}
            _ if header.starts_with(&FILE_MAGIC) => return Err(OpenError::CorruptHeader),
            _ => return Err(OpenError::Foreign),
        }
        Ok(reader)
    }

    /// Goes on in a file whose header was checked before. `input` stands at `offset`.
    pub fn resume(input: R, offset: u64) -> io::Result<Self> {
        Ok(Self {
            input,
            version: None,
            wanted: &ChunkKind::ALL,
            buffer: Vec::new(),
            start: 0,
            offset,
            decompressor: zstd::bulk::Decompressor::new()?,
            raw: Vec::new(),
        })
    }

    /// Passes over the other kinds of chunk without decompressing them.
    pub fn only(self, wanted: &'static [ChunkKind]) -> Self {
        Self { wanted, ..self }
    }

    /// `None` if the file's header is damaged, or was not read.
    pub fn version(&self) -> Option<u32> {
        self.version
    }

    /// The offset of the first byte not yet consumed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next intact chunk as it is stored, and its contents if they are wanted. Damage is
    /// passed over.
    pub fn next_stored(&mut self) -> io::Result<Option<Stored<'_>>> {
        let Some(header) = self.find_chunk()? else { return Ok(None) };
        let kind = ChunkKind::ALL.into_iter().find(|kind| *kind as u8 == header.kind);
        let item = kind.filter(|kind| self.wanted.contains(kind)).and_then(|kind| self.decode(kind, &header));
        let (offset, start, length) = (self.offset, self.start, CHUNK_HEADER_BYTES + header.stored_bytes);
        self.consume(length);
        Ok(Some(Stored { offset, kind, item, bytes: &self.buffer[start..][..length] }))
    }

    /// The next chunk and its offset. Its checksum is tested, but events and checkpoints are not decoded.
    pub fn next_glance(&mut self) -> io::Result<Option<(u64, Glance)>> {
        self.next_as(Self::glance, |damage| Glance::Item(Item::Damage(damage)))
    }

    fn next_as<T>(
        &mut self,
        decode: fn(&mut Self, ChunkKind, &ChunkHeader) -> Option<T>,
        damaged: fn(Damage) -> T,
    ) -> io::Result<Option<(u64, T)>> {
        loop {
            let offset = self.offset;
            let header = self.find_chunk()?;
            if self.offset > offset {
                let length = self.offset - offset;
                return Ok(Some((offset, damaged(Damage { offset, length, is_tail: header.is_none() }))));
            }
            let Some(header) = header else { return Ok(None) };

            let length = CHUNK_HEADER_BYTES + header.stored_bytes;
            // Kinds from a later version are passed over like the unwanted ones.
            let kind = self.wanted.iter().copied().find(|kind| *kind as u8 == header.kind);
            let damage = Damage { offset, length: length as u64, is_tail: false };
            let found = kind.map(|kind| decode(self, kind, &header).unwrap_or_else(|| damaged(damage)));
            self.consume(length);
            if let Some(found) = found {
                return Ok(Some((offset, found)));
            }
        }
    }

    /// The next item and its offset.
    pub fn next_placed(&mut self) -> io::Result<Option<(u64, Item)>> {
        self.next_as(Self::decode, Item::Damage)
    }

    fn glance(&mut self, kind: ChunkKind, header: &ChunkHeader) -> Option<Glance> {
        Some(match kind {
            ChunkKind::Checkpoint => Glance::Checkpoint,
            ChunkKind::Waypoint => Glance::Waypoint,
            ChunkKind::Stretch => {
                Glance::Stretch(chunk::from_json(self.first_frame(header)?.bytes().ok()?).ok()?)
            }
            ChunkKind::Events => {
                let mut head = self.first_frame(header)?;
                let first = head.number().ok()?;
                Glance::Events(EventIndex(first)..EventIndex(first.checked_add(head.number().ok()?)?))
            }
            _ => Glance::Item(self.decode(kind, header)?),
        })
    }

    fn first_frame(&mut self, header: &ChunkHeader) -> Option<Cursor<'_>> {
        let stored = &self.buffer[self.start + CHUNK_HEADER_BYTES..][..header.stored_bytes];
        let frame = stored.get(..zstd::zstd_safe::find_frame_compressed_size(stored).ok()?)?;
        self.raw.clear();
        self.raw.try_reserve_exact(header.raw_bytes).ok()?;
        self.decompressor.decompress_to_buffer(frame, &mut self.raw).ok()?;
        Some(Cursor(&self.raw))
    }

    /// Consumes bytes until an intact chunk stands at the front, or the input ends.
    fn find_chunk(&mut self) -> io::Result<Option<ChunkHeader>> {
        loop {
            let front = self.peek(CHUNK_HEADER_BYTES)?;
            if front.is_empty() {
                return Ok(None);
            }
            if let Some(header) = front.first_chunk().and_then(ChunkHeader::decode) {
                let length = CHUNK_HEADER_BYTES + header.stored_bytes;
                let stored = self.peek(length)?.get(CHUNK_HEADER_BYTES..length);
                if stored.is_some_and(|stored| crc32fast::hash(stored) == header.stored_checksum) {
                    return Ok(Some(header));
                }
            }
            let rest = &self.buffer[self.start + 1..];
            let skipped = rest.iter().position(|byte| *byte == CHUNK_MAGIC[0]).unwrap_or(rest.len());
            self.consume(1 + skipped);
        }
    }

    fn decode(&mut self, kind: ChunkKind, header: &ChunkHeader) -> Option<Item> {
        let stored = &self.buffer[self.start + CHUNK_HEADER_BYTES..][..header.stored_bytes];
        self.raw.clear();
        self.raw.try_reserve_exact(header.raw_bytes).ok()?;
        let raw_bytes = self.decompressor.decompress_to_buffer(stored, &mut self.raw).ok()?;
        if raw_bytes != header.raw_bytes {
            return None;
        }
        let encoding =
            [Encoding::Plain, Encoding::Packed].into_iter().find(|known| *known as u8 == header.encoding)?;
        Some(Item::Chunk(Source::from_code(header.source)?, chunk::decode(kind, encoding, &self.raw).ok()?))
    }

    /// The unconsumed bytes: at least `length` of them unless the input ends first.
    fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        let held = self.buffer.len() - self.start;
        if held < length {
            self.buffer.drain(..self.start);
            self.start = 0;
            let wanted = (length - held).max(READ_AHEAD_BYTES);
            // Growing step by step would leave several copies of a large checkpoint in the heap.
            let _ = self.buffer.try_reserve_exact(wanted + READ_AHEAD_BYTES);
            self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.start..])
    }

    fn consume(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_placed().transpose().map(|placed| placed.map(|(_, item)| item))
    }
}
