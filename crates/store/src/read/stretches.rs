//! A file's stretches: those that it has, and those that are made for the events that it has none for.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;
use vramtrace_format::{Chunk, Encoder, EventIndex, Item, Player, Reader, Source, Stretch, StretchHead};

/// Beyond this, the stretches that were made go into a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 16 << 20;

pub struct Stretches {
    heads: Vec<StretchHead>,
    offsets: Vec<u64>,
    /// The first this many are in the file, and the rest in `made`.
    stored: usize,
    made: SpooledTempFile,
    encoder: Encoder,
}

impl Default for Stretches {
    fn default() -> Self {
        let made = SpooledTempFile::new(MAX_BYTES_IN_MEMORY);
        Self { heads: Vec::new(), offsets: Vec::new(), stored: 0, made, encoder: Encoder::default() }
    }
}

impl Stretches {
    pub fn heads(&self) -> &[StretchHead] {
        &self.heads
    }

    /// It takes the place of those that were made for the end of a file that has grown since.
    pub fn add_stored(&mut self, head: StretchHead, offset: u64) {
        self.heads.truncate(self.stored);
        self.offsets.truncate(self.stored);
        self.add(head, offset);
        self.stored = self.heads.len();
    }

    /// To be called after each chunk that `player` is fed.
    pub fn fill_in(&mut self, player: &mut impl Player, is_at_end: bool) -> io::Result<()> {
        let (covered, position) =
            (self.heads.last().map_or(EventIndex(0), |head| head.end.events), player.position());
        // Those that the file has are taken too, so that the first new one starts where they end.
        let stretch = player.take_stretch(is_at_end || position == covered);
        let Some(stretch) = stretch.filter(|_| position > covered) else { return Ok(()) };
        let (offset, mut bytes) = (self.made.seek(SeekFrom::End(0))?, Vec::new());
        self.add(stretch.head.clone(), offset);
        // Nobody is told this source.
        self.encoder
            .encode(Source::Simulator, &Chunk::Stretch(stretch), &mut bytes)
            .map_err(io::Error::other)?;
        self.made.write_all(&bytes)
    }

    pub fn read(&mut self, index: usize, file: &File) -> io::Result<Stretch> {
        let offset = self.offsets[index];
        if index < self.stored { read_at(file, offset) } else { read_at(&mut self.made, offset) }
    }

    /// A write that was tried again can repeat one.
    fn add(&mut self, head: StretchHead, offset: u64) {
        if self
            .heads
            .last()
            .is_none_or(|last| last.end.events < head.end.events && last.end.time <= head.end.time)
        {
            self.heads.push(head);
            self.offsets.push(offset);
        }
    }
}

fn read_at(mut input: impl Read + Seek, offset: u64) -> io::Result<Stretch> {
    input.seek(SeekFrom::Start(offset))?;
    match Reader::resume(input, offset)?.next().transpose()? {
        Some(Item::Chunk(_, Chunk::Stretch(stretch))) => Ok(stretch),
        _ => Err(io::Error::other("the file has been changed, or is corrupt")),
    }
}
