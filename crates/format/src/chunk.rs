//! The kinds of chunk, and their payloads in both directions.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::columns::{self, ColumnWriter};
use crate::framing::{ChunkHeader, MAX_CHUNK_BYTES};
use crate::varint::{self, Cursor, Malformed};
use crate::{Checkpoint, Definitions, Event, EventIndex, Names, Nanos, Process, Source};

pub const MAX_EVENTS_PER_CHUNK: usize = 1 << 20;
const MAX_CHECKPOINT_BLOCKS: usize = 1 << 24;
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Process(Process),
    Definitions(Definitions),
    Events(EventRun),
    Checkpoint(Checkpoint),
    Names(Names),
    End(End),
    Trimmed(Trimmed),
}

/// Consecutive events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventRun {
    /// A reader that has seen fewer events than this knows that it missed some.
    pub first: EventIndex,
    pub events: Vec<Event>,
}

/// Consecutive events that are put into columns as they come, where they take a sixth of the room.
#[derive(Default)]
pub struct PackedRun {
    first: EventIndex,
    columns: ColumnWriter,
}

impl PackedRun {
    #[inline]
    pub fn push(&mut self, event: &Event) {
        self.columns.push(event);
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.columns.count()
    }

    /// Forgets its events, and keeps its buffers for those from `first` on.
    pub fn restart(&mut self, first: EventIndex) {
        self.first = first;
        self.columns.clear();
    }
}

/// The recorder finished in good order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub time: Nanos,
    pub events: EventIndex,
}

/// The oldest events were left out on purpose. The first checkpoint stands for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trimmed {
    /// Tells whoever follows the file that it has been rewritten.
    pub times: u64,
}

/// The discriminants are the codes in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkKind {
    Process = 1,
    Definitions = 2,
    Events = 3,
    Checkpoint = 4,
    Names = 5,
    End = 6,
    Trimmed = 7,
}

impl ChunkKind {
    pub const ALL: [Self; 7] = [
        Self::Process,
        Self::Definitions,
        Self::Events,
        Self::Checkpoint,
        Self::Names,
        Self::End,
        Self::Trimmed,
    ];
}

#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error("a {0:?} chunk would be larger than the format allows")]
    TooLarge(ChunkKind),
    #[error("a snapshot cannot hold another tool's figures")]
    Imported,
    #[error("cannot compress a chunk: {0}")]
    Compression(#[from] std::io::Error),
    #[error("cannot serialise a chunk: {0}")]
    Json(#[from] serde_json::Error),
}

/// Turns chunks into bytes, reusing its buffers.
#[derive(Default)]
pub struct Encoder {
    compressor: Option<zstd::bulk::Compressor<'static>>,
    columns: ColumnWriter,
    raw: Vec<u8>,
}

impl Encoder {
    /// Appends `chunk` to `out`, whole or not at all.
    pub fn encode(&mut self, source: Source, chunk: &Chunk, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let kind = self.serialise(chunk)?;
        self.compress(source, kind, out)
    }

    /// As for `Chunk::Events`.
    pub fn encode_packed(
        &mut self,
        source: Source,
        run: &PackedRun,
        out: &mut Vec<u8>,
    ) -> Result<(), EncodeError> {
        self.raw.clear();
        put_events(&mut self.raw, run.first, &run.columns)?;
        self.compress(source, ChunkKind::Events, out)
    }

    fn compress(&mut self, source: Source, kind: ChunkKind, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
        };
        let stored = compressor.compress(&self.raw)?;
        if stored.len().max(self.raw.len()) > MAX_CHUNK_BYTES {
            return Err(EncodeError::TooLarge(kind));
        }
        let header = ChunkHeader {
            kind: kind as u8,
            source: source.code().ok_or(EncodeError::Imported)?,
            stored_bytes: stored.len(),
            raw_bytes: self.raw.len(),
            stored_checksum: crc32fast::hash(&stored),
        };
        out.extend_from_slice(&header.encode());
        out.extend_from_slice(&stored);
        Ok(())
    }

    fn serialise(&mut self, chunk: &Chunk) -> Result<ChunkKind, EncodeError> {
        self.raw.clear();
        self.columns.clear();
        match chunk {
            Chunk::Process(process) => self.json(ChunkKind::Process, process),
            Chunk::Definitions(definitions) => self.json(ChunkKind::Definitions, definitions),
            Chunk::Names(names) => self.json(ChunkKind::Names, names),
            Chunk::End(end) => self.json(ChunkKind::End, end),
            Chunk::Trimmed(trimmed) => self.json(ChunkKind::Trimmed, trimmed),
            Chunk::Events(run) => {
                run.events.iter().for_each(|event| self.columns.push(event));
                put_events(&mut self.raw, run.first, &self.columns).map(|()| ChunkKind::Events)
            }
            Chunk::Checkpoint(checkpoint) => {
                if checkpoint.live.len() > MAX_CHECKPOINT_BLOCKS {
                    return Err(EncodeError::TooLarge(ChunkKind::Checkpoint));
                }
                varint::put_bytes(&mut self.raw, &serde_json::to_vec(&checkpoint.summary)?);
                // In the order of their allocation, the differences are small.
                let mut live: Vec<_> = checkpoint.live.iter().collect();
                live.sort_by_key(|call| call.time);
                for call in live {
                    self.columns.push(&Event::Allocation(*call));
                }
                self.columns.write(&mut self.raw);
                Ok(ChunkKind::Checkpoint)
            }
        }
    }

    fn json(&mut self, kind: ChunkKind, value: &impl Serialize) -> Result<ChunkKind, EncodeError> {
        serde_json::to_writer(&mut self.raw, value)?;
        Ok(kind)
    }
}

fn put_events(raw: &mut Vec<u8>, first: EventIndex, columns: &ColumnWriter) -> Result<(), EncodeError> {
    if columns.count() > MAX_EVENTS_PER_CHUNK {
        return Err(EncodeError::TooLarge(ChunkKind::Events));
    }
    varint::put(raw, first.0);
    columns.write(raw);
    Ok(())
}

pub(crate) fn decode(kind: ChunkKind, raw: &[u8]) -> Result<Chunk, Malformed> {
    let mut input = Cursor(raw);
    Ok(match kind {
        ChunkKind::Process => Chunk::Process(from_json(raw)?),
        ChunkKind::Definitions => Chunk::Definitions(from_json(raw)?),
        ChunkKind::Names => Chunk::Names(from_json(raw)?),
        ChunkKind::End => Chunk::End(from_json(raw)?),
        ChunkKind::Trimmed => Chunk::Trimmed(from_json(raw)?),
        ChunkKind::Events => Chunk::Events(EventRun {
            first: EventIndex(input.number()?),
            events: columns::read_events(input, MAX_EVENTS_PER_CHUNK)?,
        }),
        ChunkKind::Checkpoint => Chunk::Checkpoint(Checkpoint {
            summary: from_json(input.bytes()?)?,
            live: columns::read_events(input, MAX_CHECKPOINT_BLOCKS)?
                .into_iter()
                .map(|event| match event {
                    Event::Allocation(call) => Ok(call),
                    _ => Err(Malformed),
                })
                .collect::<Result<_, _>>()?,
        }),
    })
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Malformed> {
    serde_json::from_slice(json).map_err(|_| Malformed)
}
