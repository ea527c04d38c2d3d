//! Shares a cap out among a recording's files, and keeps the growing one within its part.
//!
//! The file is rewritten without its oldest events and renamed over itself, so its path always
//! leads to a whole recording. Both versions are on the disk meanwhile, and both are counted.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vramtrace_format::{Bytes, Outline};
use vramtrace_text::words;

use super::output::Output;
use super::{earlier, family};

/// Rewriting a larger file would hold up the events behind it for too long.
const MAX_ALLOWANCE: Bytes = Bytes(2 << 30);
const MIN_SURVEY_INTERVAL: Duration = Duration::from_millis(500);
/// Looking at the other files gets at most this share of the time.
const SURVEY_DUTY: u32 = 100;
const MAX_SURVEY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Cap {
    pub total: Bytes,
    pub has_automatic_snapshots: bool,
}

impl Cap {
    pub(super) fn for_earlier_runs(self) -> Bytes {
        sixteenths(self.total, 4)
    }

    pub(super) fn for_snapshots(self) -> Bytes {
        sixteenths(self.total, if self.has_automatic_snapshots { 4 } else { 0 })
    }

    /// For each of the processes that are recording.
    pub fn allowance(self, processes: u64) -> Bytes {
        let for_all = self.total - self.for_earlier_runs() - self.for_snapshots();
        Bytes(for_all.0 / processes).min(MAX_ALLOWANCE)
    }
}

fn sixteenths(whole: Bytes, parts: u64) -> Bytes {
    Bytes(whole.0 / 16 * parts)
}

/// Makes room for each write.
pub struct Roller {
    cap: Cap,
    /// The path that was asked for, by which the other files are named.
    path: PathBuf,
    allowance: Bytes,
    next_survey: Instant,
}

impl Roller {
    pub fn new(cap: Cap, path: PathBuf) -> Self {
        Self { cap, path, allowance: cap.allowance(1), next_survey: Instant::now() }
    }

    /// A file can be cut only at a checkpoint, so one is needed after this many bytes of events.
    pub fn checkpoint_spacing(allowance: Bytes) -> Bytes {
        sixteenths(allowance, 1)
    }

    pub fn allowance(&self) -> Bytes {
        self.allowance
    }

    /// `progress` is called as long work goes on.
    pub fn make_room(&mut self, output: &mut Output, needed: Bytes, progress: &dyn Fn()) -> io::Result<()> {
        let metadata = output.file()?.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        let is_full = |allowance| Bytes(metadata.len()) + needed > sixteenths(allowance, 10);
        let started = Instant::now();
        if started >= self.next_survey || is_full(self.allowance) {
            let others_running = earlier::tidy(&self.path, output.inode(), self.cap, progress);
            self.allowance = self.cap.allowance(1 + others_running);
            let pause = (started.elapsed() * SURVEY_DUTY).clamp(MIN_SURVEY_INTERVAL, MAX_SURVEY_INTERVAL);
            self.next_survey = started + pause;
        }
        if is_full(self.allowance) && metadata.len() > 0 { self.roll(output, progress) } else { Ok(()) }
    }

    fn roll(&self, output: &mut Output, progress: &dyn Fn()) -> io::Result<()> {
        let found = output.find();
        let file = output.file()?;
        let outline = Outline::read(Watched(file, progress)).map_err(io::Error::other)?;
        if outline.state_size() > sixteenths(self.allowance, 5) {
            let needed = outline.state_size().0 as f64 / sixteenths(self.allowance, 5).0 as f64
                * self.cap.total.0 as f64;
            return Err(io::Error::other(format!(
                "its live blocks, stacks and names alone need a maximum size of over {}",
                words::bytes(Bytes(needed as u64))
            )));
        }
        let limit = sixteenths(self.allowance, 4);
        // The checkpoint to cut at is still to come.
        if outline.size_within(limit) >= outline.size_within(Bytes(u64::MAX)) {
            return Ok(());
        }
        // A file that was deleted meanwhile comes back, with all its figures.
        let path = found.map_or_else(|| Output::claim(&self.path).map(|new| new.path().to_owned()), Ok)?;
        *output = rewrite(&outline, file, limit, &path, progress)?;
        Ok(())
    }
}

/// Replaces the file at `path` by a copy of `source` within `limit`.
pub(super) fn rewrite(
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
        // Some file systems keep neither.
        let _ = file.set_permissions(metadata.permissions());
        outline.copy(Watched(source, progress), limit, BufWriter::with_capacity(1 << 18, file))?;
        let _ = file.set_modified(metadata.modified()?);
        next.rename(path)
    })();
    written.inspect_err(|_| _ = fs::remove_file(&temporary)).map(|()| next)
}

/// Reports each read, so that long work is not taken for a stalled disk.
pub(super) struct Watched<'a>(pub &'a File, pub &'a dyn Fn());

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
