//! Replaces a recording by a copy without its oldest events.
//!
//! The copy is renamed over the original, so the path always leads to a whole recording.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::path::Path;

use vramtrace_format::Bytes;

use super::family;
use super::output::Output;
use crate::outline::Outline;

/// Replaces the file at `path` by a copy of `source` within `limit`.
pub fn rewrite(
    outline: &Outline,
    source: &File,
    limit: Bytes,
    path: &Path,
    progress: &dyn Fn(),
) -> io::Result<Output> {
    let temporary = family::rolling_name(path);
    let mut next = Output::create(&temporary)?;
    let written = (|| {
        let (file, metadata) = (next.file()?, source.metadata()?);
        // Some file systems keep neither permissions nor times, so failures are ignored.
        let _ = file.set_permissions(metadata.permissions());
        outline.copy(Watched(source, progress), limit, BufWriter::with_capacity(1 << 18, file))?;
        let _ = file.set_modified(metadata.modified()?);
        next.rename(path)
    })();
    written.inspect_err(|_| _ = fs::remove_file(&temporary)).map(|()| next)
}

/// A file that calls back after each read, so that long work is not taken for a stalled disk.
pub struct Watched<'a>(pub &'a File, pub &'a dyn Fn());

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|_| self.1())
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
