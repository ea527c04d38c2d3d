//! Replaces a recording by a copy without its oldest events.
//!
//! The copy is renamed over the original, so the path always leads to a whole recording. A process that
//! can make no file, for want of a descriptor or of permission, writes the copy over the original's front.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use vramtrace_format::Bytes;

use super::output::Output;
use super::{descriptor, family};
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

/// As [`rewrite`], with nothing but the open file. Does nothing unless the copy fits before the events that
/// it keeps. So if the process dies meanwhile, those are still there, and the file has every figure.
pub fn rewrite_in_place(outline: &Outline, file: &File, limit: Bytes, progress: &dyn Fn()) -> io::Result<()> {
    if outline.size_within(limit).0 > outline.kept_from(limit) {
        return Ok(());
    }
    descriptor::set_appending(file, false)?;
    let mut front = Overwriter { file, offset: 0 };
    let written = outline.copy(Watched(file, progress), limit, BufWriter::with_capacity(1 << 18, &mut front));
    descriptor::set_appending(file, true).and(written)?;
    file.set_len(front.offset)
}

/// Writes without moving the position at which the same file is being read.
struct Overwriter<'a> {
    file: &'a File,
    offset: u64,
}

impl Write for Overwriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.offset).inspect(|written| self.offset += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
