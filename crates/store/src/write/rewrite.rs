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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use vramtrace_format::{
        Address, Call, Checkpoint, Chunk, Encoder, Event, EventIndex, EventRun, Process, Source, file_header,
    };

    use super::*;

    /// Ten runs of events, each of about 100 kB and after a checkpoint.
    fn recording(path: &Path) -> Output {
        let mut seed = 1u64;
        let mut event = |_| {
            seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            Event::Free(Call { address: Address(seed), ..Call::default() })
        };
        let (mut encoder, mut bytes) = (Encoder::default(), file_header().to_vec());
        let mut add = |chunk| encoder.encode(Source::Simulator, &chunk, &mut bytes).unwrap();
        add(Chunk::Process(Process::default()));
        for run in 0..10 {
            add(Chunk::Checkpoint(Checkpoint::default()));
            let events = (0..12_000).map(&mut event).collect();
            add(Chunk::Events(EventRun { first: EventIndex(run * 12_000), events }));
        }
        let mut output = Output::create(path).unwrap();
        output.append(&bytes).unwrap();
        output
    }

    #[test]
    fn a_rewrite_in_place_gives_the_same_copy_and_never_touches_what_it_keeps() {
        let folder = tempfile::tempdir().unwrap();
        let [path, copy] = ["run.vram", "copy.vram"].map(|name| folder.path().join(name));
        let mut output = recording(&path);
        let (mut file, whole) = (output.file().unwrap(), fs::read(&path).unwrap());
        let outline = Outline::read(file).unwrap();
        let tenths = |parts| Bytes(whole.len() as u64 * parts / 10);

        rewrite_in_place(&outline, file, tenths(8), &|| {}).unwrap();
        assert!(fs::read(&path).unwrap() == whole, "the copy would have overlapped its source");

        rewrite(&outline, file, tenths(5), &copy, &|| {}).unwrap();
        let (kept, was_seen_midway) = (outline.kept_from(tenths(5)) as usize, Cell::new(false));
        let look = || {
            let now = fs::read(&path).unwrap();
            assert!(now[kept..] == whole[kept..]);
            was_seen_midway.set(was_seen_midway.get() || now != whole);
        };
        rewrite_in_place(&outline, file, tenths(5), &look).unwrap();
        assert!(was_seen_midway.get());
        file.rewind().and_then(|()| file.write_all(b"more")).unwrap();
        assert!(fs::read(&path).unwrap() == [fs::read(&copy).unwrap(), b"more".to_vec()].concat());
    }
}
