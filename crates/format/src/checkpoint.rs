//! A checkpoint's payload. It can be written a few blocks at a time, while blocks come and go.

use std::collections::HashMap;
use std::io;

use crate::payload::{self, Payload};
use crate::table::{self, TableWriter};
use crate::varint::{self, Cursor, Malformed};
use crate::{Address, Call, Checkpoint, ChunkKind, EncodeError, Event, Source, Summary};

pub(crate) const MAX_ROWS: usize = 1 << 24;
const ROWS_PER_TABLE: usize = 1 << 13;
const JSON_BYTES_PER_FRAME: usize = 256 << 10;
const JSON_BYTES_PER_PAUSE: usize = 32 << 10;

/// Holds only the compressed bytes of what it has been given.
#[derive(Default)]
pub struct CheckpointWriter {
    table: TableWriter,
    payload: Payload,
    rows: usize,
    is_waypoint: bool,
    /// The first, which `finish` returns.
    error: Option<EncodeError>,
}

impl CheckpointWriter {
    pub fn for_waypoint() -> Self {
        Self { is_waypoint: true, ..Self::default() }
    }

    /// Adds a live block.
    #[inline]
    pub fn add(&mut self, allocation: &Call) {
        self.table.allocation(allocation);
        self.end_table_of(ROWS_PER_TABLE);
    }

    /// Takes back a block that was added, and has ended or changed since.
    pub fn remove(&mut self, address: Address) {
        self.table.free(&Call { address, ..Call::default() });
        self.end_table_of(ROWS_PER_TABLE);
    }

    /// Returns the chunk. `summary` is of the moment at which the blocks given so far are exactly the live
    /// ones. A long summary takes a while, so `pause` is called between its pieces.
    pub fn finish(
        mut self,
        source: Source,
        summary: &Summary,
        pause: impl FnMut(),
    ) -> Result<Vec<u8>, EncodeError> {
        self.end_table_of(1);
        if let Some(error) = self.error {
            return Err(error);
        }
        varint::put(&mut self.payload.raw, 0);
        serde_json::to_writer(
            Pieces { payload: &mut self.payload, next_pause: JSON_BYTES_PER_PAUSE, pause },
            summary,
        )?;
        let mut chunk = Vec::new();
        let kind = if self.is_waypoint { ChunkKind::Waypoint } else { ChunkKind::Checkpoint };
        self.payload.finish(source, kind, &mut chunk).map(|()| chunk)
    }

    #[inline]
    fn end_table_of(&mut self, rows: usize) {
        if self.table.count() >= rows {
            self.end_table();
        }
    }

    #[cold]
    fn end_table(&mut self) {
        self.rows += self.table.count();
        if self.rows > MAX_ROWS {
            self.error.get_or_insert(EncodeError::TooLarge(ChunkKind::Checkpoint));
        }
        if self.error.is_none() {
            varint::put(&mut self.payload.raw, payload::table_bytes(&self.table) as u64);
            self.error = self.payload.put_table(&self.table).err();
        }
        self.table.clear();
    }
}

struct Pieces<'a, Pause> {
    payload: &'a mut Payload,
    next_pause: usize,
    pause: Pause,
}

impl<Pause: FnMut()> Pieces<'_, Pause> {
    #[cold]
    fn end_piece(&mut self) -> io::Result<()> {
        if self.payload.raw.len() >= JSON_BYTES_PER_FRAME {
            self.payload.end_frame().map_err(io::Error::other)?;
        }
        self.next_pause = self.payload.raw.len() + JSON_BYTES_PER_PAUSE;
        (self.pause)();
        Ok(())
    }
}

impl<Pause: FnMut()> io::Write for Pieces<'_, Pause> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.payload.raw.extend_from_slice(bytes);
        if self.payload.raw.len() >= self.next_pause { self.end_piece() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn read(mut input: Cursor<'_>) -> Result<Checkpoint, Malformed> {
    // For each address that was taken back, how many blocks came before the last time that it was.
    let (mut live, mut taken_back, mut rows) = (Vec::new(), HashMap::new(), 0);
    while let table @ [_, ..] = input.bytes()? {
        for event in table::read_events(Cursor(table), MAX_ROWS - rows)? {
            rows += 1;
            match event {
                Event::Allocation(call) => live.push(call),
                Event::Free(call) => _ = taken_back.insert(call.address, live.len()),
                Event::Note(..) => return Err(Malformed),
            }
        }
    }
    let mut position = 0;
    live.retain(|call| {
        position += 1;
        taken_back.get(&call.address).is_none_or(|before| position > *before)
    });
    Ok(Checkpoint { summary: serde_json::from_slice(input.0).map_err(|_| Malformed)?, live })
}
