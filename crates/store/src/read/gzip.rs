//! Expands a gzipped file, unless it grows as no recording does.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Real snapshots and logs shrink to a tenth or a fiftieth, and gzip can reach a thousandth.
const MAX_RATIO: u64 = 200;
const FREE_BYTES: u64 = 16 << 20;

pub struct Expanded<R> {
    decoder: MultiGzDecoder<Counted<R>>,
    expanded_bytes: u64,
}

struct Counted<R>(R, u64);

impl<R: Read> Expanded<R> {
    pub fn new(input: R) -> Self {
        Self { decoder: MultiGzDecoder::new(Counted(input, 0)), expanded_bytes: 0 }
    }
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::other("the gzip stream is cut off"),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                io::Error::other("the gzip stream is corrupt")
            }
            _ => error,
        })?;
        self.expanded_bytes += length as u64;
        if self.expanded_bytes > FREE_BYTES + MAX_RATIO * self.decoder.get_ref().1 {
            return Err(io::Error::other(format!(
                "it expands more than {MAX_RATIO} times: if you trust it, gunzip it first"
            )));
        }
        Ok(length)
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| self.1 += *length as u64)
    }
}
