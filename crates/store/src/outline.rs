//! Copies a recording without its oldest events, so that the copy fits a size and keeps every figure.

use std::io::{self, Read, Seek, SeekFrom, Write};

use vramtrace_format::{
    Bytes, Chunk, ChunkKind, Definitions, Encoder, Item, OpenError, Process, Reader, Source, Thread, Trimmed,
    file_header,
};

/// A server may start threads for ever, so only the names of the first and the latest are kept.
const FIRST_THREADS: usize = 256;
const LATEST_THREADS: usize = 1024;
/// Room for the file header and the `Trimmed` chunk.
const FRONT_BYTES: u64 = 128;

/// The checkpoints at which a recording can be cut, and the chunks that every copy must keep.
pub struct Outline {
    source: Source,
    process: Process,
    trimmed: Option<Trimmed>,
    /// Definitions and names, encoded.
    preamble: Vec<u8>,
    checkpoints: Vec<Cut>,
    detail: Bytes,
    /// Whatever is appended later is left out.
    end_offset: u64,
}

#[derive(Clone, Copy)]
struct Cut {
    offset: u64,
    detail_before: Bytes,
    checkpoint: Bytes,
}

fn is_detail(kind: Option<ChunkKind>) -> bool {
    use ChunkKind::*;
    matches!(kind, Some(Events | Checkpoint | End | Stretch | Waypoint))
}

impl Outline {
    pub fn read(mut input: impl Read + Seek) -> Result<Self, OpenError> {
        input.rewind()?;
        let mut reader =
            Reader::new(input)?.only(&[ChunkKind::Process, ChunkKind::Definitions, ChunkKind::Trimmed]);
        let Some(Item::Chunk(source, Chunk::Process(process))) = reader.next().transpose()? else {
            return Err(OpenError::CorruptHeader);
        };
        let (preamble, checkpoints) = Default::default();
        let mut outline =
            Self { source, process, trimmed: None, preamble, checkpoints, detail: Bytes(0), end_offset: 0 };
        let (mut encoder, mut threads) = (Encoder::default(), Vec::new());
        while let Some(stored) = reader.next_stored()? {
            let length = Bytes(stored.bytes.len() as u64);
            outline.end_offset = stored.offset + length.0;
            match stored.item {
                Some(Item::Chunk(_, Chunk::Trimmed(trimmed))) => outline.trimmed = Some(trimmed),
                Some(Item::Chunk(source, Chunk::Definitions(mut definitions)))
                    if !definitions.threads.is_empty() =>
                {
                    keep_threads(&mut threads, std::mem::take(&mut definitions.threads));
                    outline.define(&mut encoder, source, definitions)?;
                }
                _ if is_detail(stored.kind) => {
                    if stored.kind == Some(ChunkKind::Checkpoint) {
                        let cut =
                            Cut { offset: stored.offset, detail_before: outline.detail, checkpoint: length };
                        outline.checkpoints.push(cut);
                    }
                    outline.detail += length;
                }
                _ => outline.preamble.extend_from_slice(stored.bytes),
            }
        }
        outline.define(&mut encoder, source, Definitions { threads, ..Definitions::default() })?;
        Ok(outline)
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Where to go on reading after a copy.
    pub fn end_offset(&self) -> u64 {
        self.end_offset
    }

    /// Marks copies as recorded without a cap, so that no later run trims or deletes them.
    pub fn lift_cap(&mut self) {
        self.process.max_size = None;
    }

    /// The size of a copy that has no events.
    pub fn state_size(&self) -> Bytes {
        self.front_size() + self.checkpoints.last().map_or(Bytes(0), |cut| cut.checkpoint)
    }

    /// The size of the copy for `limit`. This exceeds `limit` if even the newest checkpoint does not fit.
    pub fn size_within(&self, limit: Bytes) -> Bytes {
        self.size_from(self.cut_for(limit))
    }

    /// The offset of the first event or checkpoint that the copy for `limit` keeps.
    pub fn kept_from(&self, limit: Bytes) -> u64 {
        self.cut_for(limit).map_or(0, |cut| cut.offset)
    }

    /// Writes the state, and as many of the newest events as fit in `limit`. `input` is the file that
    /// was outlined.
    pub fn copy(&self, mut input: impl Read + Seek, limit: Bytes, mut out: impl Write) -> io::Result<()> {
        let cut = self.cut_for(limit);
        let times = self.trimmed.map(|trimmed| trimmed.times).or(cut.map(|_| 0));
        let trimmed = times.map(|times| Chunk::Trimmed(Trimmed { times: times.saturating_add(1) }));
        let (mut front, mut encoder) = (file_header().to_vec(), Encoder::default());
        for chunk in [Chunk::Process(self.process.clone())].into_iter().chain(trimmed) {
            encoder.encode(self.source, &chunk, &mut front).map_err(io::Error::other)?;
        }
        out.write_all(&front)?;
        out.write_all(&self.preamble)?;

        let offset = input.seek(SeekFrom::Start(self.kept_from(limit)))?;
        let mut reader =
            Reader::resume(input.take(self.end_offset.saturating_sub(offset)), offset)?.only(&[]);
        while let Some(stored) = reader.next_stored()? {
            if is_detail(stored.kind) {
                out.write_all(stored.bytes)?;
            }
        }
        out.flush()
    }

    fn define(&mut self, encoder: &mut Encoder, source: Source, definitions: Definitions) -> io::Result<()> {
        if definitions.is_empty() {
            return Ok(());
        }
        encoder.encode(source, &Chunk::Definitions(definitions), &mut self.preamble).map_err(io::Error::other)
    }

    /// `None` to keep everything.
    fn cut_for(&self, limit: Bytes) -> Option<Cut> {
        let mut cuts = [None].into_iter().chain(self.checkpoints.iter().copied().map(Some));
        cuts.find(|cut| self.size_from(*cut) <= limit).unwrap_or(self.checkpoints.last().copied())
    }

    fn size_from(&self, cut: Option<Cut>) -> Bytes {
        self.front_size() + self.detail - cut.map_or(Bytes(0), |cut| cut.detail_before)
    }

    fn front_size(&self) -> Bytes {
        let process = serde_json::to_vec(&self.process).map_or(0, |json| json.len());
        Bytes(FRONT_BYTES + (process + self.preamble.len()) as u64)
    }
}

fn keep_threads(kept: &mut Vec<Thread>, new: Vec<Thread>) {
    kept.extend(new);
    if kept.len() > FIRST_THREADS + LATEST_THREADS {
        kept.drain(FIRST_THREADS..kept.len() - LATEST_THREADS);
    }
}
