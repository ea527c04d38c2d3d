//! The kinds of chunk, and their payloads in both directions.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::framing::Encoding;
use crate::payload::Payload;
use crate::table::{self, TableWriter};
use crate::varint::{self, Cursor, Malformed};
use crate::{
    Call, Checkpoint, CheckpointWriter, Definitions, Event, EventIndex, Names, Nanos, Note, Process, Source,
    Stretch, checkpoint, columns,
};

pub const MAX_EVENTS_PER_CHUNK: usize = 1 << 20;
/// From this many on, the first event's index and the count have a zstd frame of their own, for a reader that seeks.
const MIN_EVENTS_FOR_OWN_HEAD: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Process(Process),
    Definitions(Definitions),
    Events(EventRun),
    Checkpoint(Checkpoint),
    Names(Names),
    End(End),
    Trimmed(Trimmed),
    Stretch(Stretch),
    /// A checkpoint with only the live blocks, and the count and time of the events.
    Waypoint(Checkpoint),
}

/// Consecutive events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventRun {
    /// A reader that has seen fewer events than this knows that it missed some.
    pub first: EventIndex,
    pub events: Vec<Event>,
}

/// Consecutive events that are put into columns as they come, where they take a tenth of the room.
#[derive(Default)]
pub struct PackedRun {
    first: EventIndex,
    table: TableWriter,
}

impl PackedRun {
    #[inline(always)]
    pub fn allocation(&mut self, call: &Call) {
        self.table.allocation(call);
    }

    #[inline(always)]
    pub fn free(&mut self, call: &Call) {
        self.table.free(call);
    }

    pub fn note(&mut self, time: Nanos, note: &Note) {
        self.table.note(time, note);
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.table.count()
    }

    /// Forgets its events, and keeps its buffers for those from `first` on.
    pub fn restart(&mut self, first: EventIndex) {
        self.first = first;
        self.table.clear();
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
    Stretch = 8,
    Waypoint = 9,
}

impl ChunkKind {
    pub const ALL: [Self; 9] = [
        Self::Process,
        Self::Definitions,
        Self::Events,
        Self::Checkpoint,
        Self::Names,
        Self::End,
        Self::Trimmed,
        Self::Stretch,
        Self::Waypoint,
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
    payload: Payload,
}

impl Encoder {
    /// Appends `chunk` to `out`, whole or not at all.
    pub fn encode(&mut self, source: Source, chunk: &Chunk, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let kind = match chunk {
            Chunk::Process(process) => self.json(ChunkKind::Process, process),
            Chunk::Definitions(definitions) => self.json(ChunkKind::Definitions, definitions),
            Chunk::Names(names) => self.json(ChunkKind::Names, names),
            Chunk::End(end) => self.json(ChunkKind::End, end),
            Chunk::Trimmed(trimmed) => self.json(ChunkKind::Trimmed, trimmed),
            Chunk::Events(EventRun { first, events }) => {
                let mut run = PackedRun { first: *first, ..PackedRun::default() };
                events.iter().for_each(|event| run.table.push(event));
                return self.encode_packed(source, &run, out);
            }
            Chunk::Stretch(Stretch { head, body }) => {
                self.payload.clear();
                varint::put_bytes(&mut self.payload.raw, &serde_json::to_vec(head)?);
                self.payload.end_frame()?;
                serde_json::to_writer(&mut self.payload.raw, body)?;
                Ok(ChunkKind::Stretch)
            }
            Chunk::Checkpoint(Checkpoint { summary, live })
            | Chunk::Waypoint(Checkpoint { summary, live }) => {
                let mut writer = if matches!(chunk, Chunk::Waypoint(_)) {
                    CheckpointWriter::for_waypoint()
                } else {
                    CheckpointWriter::default()
                };
                live.iter().for_each(|block| writer.add(block));
                return writer.finish(source, summary, || {}).map(|chunk| out.extend(chunk));
            }
        }?;
        self.payload.finish(source, kind, out)
    }

    /// As for `Chunk::Events`.
    pub fn encode_packed(
        &mut self,
        source: Source,
        run: &PackedRun,
        out: &mut Vec<u8>,
    ) -> Result<(), EncodeError> {
        if run.count() > MAX_EVENTS_PER_CHUNK {
            return Err(EncodeError::TooLarge(ChunkKind::Events));
        }
        self.payload.clear();
        varint::put(&mut self.payload.raw, run.first.0);
        varint::put(&mut self.payload.raw, run.count() as u64);
        if run.count() >= MIN_EVENTS_FOR_OWN_HEAD {
            self.payload.end_frame()?;
        }
        self.payload.put_columns(&run.table)?;
        self.payload.finish(source, ChunkKind::Events, out)
    }

    fn json(&mut self, kind: ChunkKind, value: &impl Serialize) -> Result<ChunkKind, EncodeError> {
        self.payload.clear();
        serde_json::to_writer(&mut self.payload.raw, value)?;
        Ok(kind)
    }
}

pub(crate) fn decode(kind: ChunkKind, encoding: Encoding, raw: &[u8]) -> Result<Chunk, Malformed> {
    let mut input = Cursor(raw);
    Ok(match kind {
        ChunkKind::Process => Chunk::Process(from_json(raw)?),
        ChunkKind::Definitions => Chunk::Definitions(from_json(raw)?),
        ChunkKind::Names => Chunk::Names(from_json(raw)?),
        ChunkKind::End => Chunk::End(from_json(raw)?),
        ChunkKind::Trimmed => Chunk::Trimmed(from_json(raw)?),
        ChunkKind::Stretch => {
            Chunk::Stretch(Stretch { head: from_json(input.bytes()?)?, body: from_json(input.0)? })
        }
        ChunkKind::Waypoint => Chunk::Waypoint(checkpoint::read(input)?),
        ChunkKind::Events => Chunk::Events(EventRun {
            first: EventIndex(input.number()?),
            events: match encoding {
                Encoding::Plain => columns::read_events(input, MAX_EVENTS_PER_CHUNK)?,
                Encoding::Packed => table::read_events(input, MAX_EVENTS_PER_CHUNK)?,
            },
        }),
        ChunkKind::Checkpoint if matches!(encoding, Encoding::Packed) => {
            Chunk::Checkpoint(checkpoint::read(input)?)
        }
        ChunkKind::Checkpoint => Chunk::Checkpoint(Checkpoint {
            summary: from_json(input.bytes()?)?,
            live: columns::read_events(input, checkpoint::MAX_ROWS)?
                .into_iter()
                .map(|event| match event {
                    Event::Allocation(call) => Ok(call),
                    _ => Err(Malformed),
                })
                .collect::<Result<_, _>>()?,
        }),
    })
}

pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Malformed> {
    serde_json::from_slice(json).map_err(|_| Malformed)
}
