//! Compresses a chunk's payload piece by piece, and puts the header in front.

use crate::framing::{CHUNK_HEADER_BYTES, ChunkHeader, Encoding, MAX_CHUNK_BYTES};
use crate::table::TableWriter;
use crate::{ChunkKind, EncodeError, Source, varint};

const ZSTD_LEVEL: i32 = 1;
/// A column of this size gains more from a zstd frame of its own, with its own statistics, than the
/// frame costs.
const OWN_FRAME_BYTES: usize = 512;

/// One chunk under construction. Its buffers serve for the next one.
#[derive(Default)]
pub struct Payload {
    compressor: Option<zstd::bulk::Compressor<'static>>,
    /// What has not been compressed yet.
    pub raw: Vec<u8>,
    frame: Vec<u8>,
    /// Room for the header, and the frames so far.
    stored: Vec<u8>,
    raw_bytes: usize,
}

impl Payload {
    pub fn clear(&mut self) {
        self.raw.clear();
        self.stored.clear();
        self.raw_bytes = 0;
    }

    pub fn put_table(&mut self, table: &TableWriter) -> Result<(), EncodeError> {
        varint::put(&mut self.raw, table.count() as u64);
        self.put_columns(table)
    }

    pub fn put_columns(&mut self, table: &TableWriter) -> Result<(), EncodeError> {
        for (id, column) in table.columns() {
            varint::put(&mut self.raw, id);
            varint::put_bytes(&mut self.raw, column);
            if column.len() >= OWN_FRAME_BYTES {
                self.end_frame()?;
            }
        }
        Ok(())
    }

    /// Compresses `raw`.
    pub fn end_frame(&mut self) -> Result<(), EncodeError> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
        };
        self.frame.clear();
        self.frame.reserve(zstd::zstd_safe::compress_bound(self.raw.len()));
        compressor.compress_to_buffer(&self.raw, &mut self.frame)?;
        self.stored.resize(self.stored.len().max(CHUNK_HEADER_BYTES), 0);
        self.stored.extend_from_slice(&self.frame);
        self.raw_bytes += self.raw.len();
        self.raw.clear();
        Ok(())
    }

    /// Appends the chunk to `out`, whole or not at all.
    pub fn finish(&mut self, source: Source, kind: ChunkKind, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        if !self.raw.is_empty() || self.stored.is_empty() {
            self.end_frame()?;
        }
        let (front, stored) = self.stored.split_at_mut(CHUNK_HEADER_BYTES);
        if stored.len().max(self.raw_bytes) > MAX_CHUNK_BYTES {
            return Err(EncodeError::TooLarge(kind));
        }
        let has_tables = matches!(kind, ChunkKind::Events | ChunkKind::Checkpoint | ChunkKind::Waypoint);
        let header = ChunkHeader {
            kind: kind as u8,
            source: source.code().ok_or(EncodeError::Imported)?,
            encoding: if has_tables { Encoding::Packed } else { Encoding::Plain } as u8,
            stored_bytes: stored.len(),
            raw_bytes: self.raw_bytes,
            stored_checksum: crc32fast::hash(stored),
        };
        front.copy_from_slice(&header.encode());
        if out.is_empty() {
            // A checkpoint can be too large to have twice.
            *out = std::mem::take(&mut self.stored);
        } else {
            out.extend_from_slice(&self.stored);
        }
        Ok(())
    }
}

/// The number of bytes that [`Payload::put_table`] adds.
pub fn table_bytes(table: &TableWriter) -> usize {
    let column =
        |(id, column): (u64, &[u8])| varint::length(id) + varint::length(column.len() as u64) + column.len();
    varint::length(table.count() as u64) + table.columns().map(column).sum::<usize>()
}
