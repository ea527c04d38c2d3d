//! Tells the caller how far a read has got, and lets it be cancelled.

use std::io::{self, Read};
use std::ops::ControlFlow;

/// Hears the share of the file that has been read, from 0 to 1. `Break` ends the read with an error.
pub trait Progress: FnMut(f32) -> ControlFlow<()> {}

impl<T: FnMut(f32) -> ControlFlow<()>> Progress for T {}

pub(super) struct Watched<R, P> {
    pub input: R,
    pub offset: u64,
    /// Zero if it is unknown, as for a pipe. `progress` then hears nothing.
    pub length: u64,
    pub progress: P,
}

impl<R: Read, P: Progress> Read for Watched<R, P> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.length > 0 && (self.progress)((self.offset as f32 / self.length as f32).min(1.0)).is_break() {
            return Err(io::Error::other("cancelled"));
        }
        self.input.read(buffer).inspect(|count| self.offset += *count as u64)
    }
}
