//! Reads a file that may still be growing, and goes on where it stopped.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use vramtrace_format::{Archive, Bytes, Item, Player, Reader};

use super::contents::Contents;
use super::watched::Watched;
use super::{LogOptions, Progress, ReadError, detect};
use crate::Outline;

/// Enough to hold the process's ID and the time at which it started.
const BEGINNING_BYTES: u64 = 1024;

/// Where to begin in a snapshot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    FirstEvent,
    /// Much sooner done, with every figure but few of the events.
    LastCheckpoint,
}

#[expect(clippy::large_enum_variant, reason = "nearly every update is an item")]
pub enum Update {
    /// The file is being read from its start, so whatever came before is void.
    Restart,
    Item(Item),
}

pub struct Follower {
    logs: LogOptions,
    start: Start,
    position: Option<Position>,
    contents: Option<Contents>,
}

struct Position {
    /// While it is open, its inode cannot be given to the file that replaces it.
    file: File,
    metadata: Metadata,
    beginning: Vec<u8>,
    /// Where to go on. `None` in another tool's file, which is read afresh each time.
    offset: Option<u64>,
}

impl Follower {
    pub fn new(logs: LogOptions, start: Start) -> Self {
        Self { logs, start, position: None, contents: None }
    }

    /// Whether there is anything new at `path`.
    pub fn has_changed(&self, path: &Path) -> bool {
        // A restarted server's new file is empty until it first uses CUDA.
        let now = std::fs::metadata(path).ok().filter(|now| now.is_file() && now.len() > 0);
        let is_as_read = |now: &Metadata, Position { metadata: then, .. }: &Position| {
            (now.len(), now.modified().ok()) == (then.len(), then.modified().ok()) && is_same_file(now, then)
        };
        now.is_some_and(|now| !self.position.as_ref().is_some_and(|position| is_as_read(&now, position)))
    }

    /// Whether the next read can go on where the last one stopped, as it can in a snapshot.
    pub fn resumes(&self) -> bool {
        self.position.as_ref().is_some_and(|position| position.offset.is_some())
    }

    /// Hands over what `path` has gained, or all of it if it is no longer the same recording.
    pub fn catch_up(
        &mut self,
        path: &Path,
        progress: impl Progress,
        mut take: impl FnMut(Update),
    ) -> Result<(), ReadError> {
        let mut now = Position::of(path)?;
        let known = self.position.take().and_then(|then| then.offset_in(&now));
        if known.is_none() {
            take(Update::Restart);
        }
        let mut take = |item| take(Update::Item(item));
        if detect::is_snapshot(&now.beginning) {
            let offset = match (known, self.start) {
                (Some(offset), _) => offset,
                (None, Start::FirstEvent) => 0,
                (None, Start::LastCheckpoint) => read_last_checkpoint(&now.file, &mut take)?,
            };
            now.offset = Some(read_chunks(now.read_from(offset, progress)?, take)?);
        } else {
            detect::items(now.read_from(0, progress)?, &self.logs)?
                .try_for_each(|item| item.map(&mut take))?;
        }
        self.position = Some(now);
        Ok(())
    }

    /// As `catch_up` from the first event, without the events that `player` can do without. It calls `restart` if
    /// the file is read from its start.
    pub fn play<P: Player>(
        &mut self,
        path: &Path,
        mut progress: impl Progress,
        player: &mut P,
        restart: fn(&mut P),
    ) -> Result<(), ReadError> {
        let mut now = Position::of(path)?;
        let is_in_place = detect::is_snapshot(&now.beginning);
        if self.position.take().and_then(|then| then.offset_in(&now)).is_none() {
            restart(player);
            let file = match is_in_place {
                true => Some(now.file.try_clone()?),
                false => detect::expanded_snapshot(now.read_from(0, &mut progress)?)?,
            };
            self.contents = file.map(|file| Contents::new(file, true));
        }
        match &mut self.contents {
            Some(contents) => now.offset = Some(contents.catch_up(progress, player)?).filter(|_| is_in_place),
            None => detect::items(now.read_from(0, progress)?, &self.logs)?
                .try_for_each(|item| item.map(|item| player.feed(item)))?,
        }
        self.position = Some(now);
        Ok(())
    }

    /// What has been played, if it is a snapshot.
    pub fn archive(&mut self) -> Option<&mut dyn Archive> {
        self.contents.as_mut().map(|contents| contents as _)
    }
}

impl Position {
    fn of(path: &Path) -> Result<Self, ReadError> {
        if !std::fs::metadata(path)?.is_file() {
            return Err(ReadError::NotAFile);
        }
        let file = File::open(path)?;
        let mut now = Self { metadata: file.metadata()?, beginning: Vec::new(), offset: None, file };
        (&now.file).take(BEGINNING_BYTES).read_to_end(&mut now.beginning)?;
        Ok(now)
    }

    /// `None` unless the file has only grown. A recording under a cap is replaced now and then, and
    /// `cp` writes over one in place.
    fn offset_in(&self, now: &Self) -> Option<u64> {
        let is_same =
            is_same_file(&self.metadata, &now.metadata) && now.beginning.starts_with(&self.beginning);
        self.offset.filter(|offset| is_same && now.metadata.len() >= *offset)
    }

    fn read_from<P>(&self, offset: u64, progress: P) -> io::Result<Watched<&File, P>> {
        (&self.file).seek(SeekFrom::Start(offset))?;
        Ok(Watched { input: &self.file, offset, length: self.metadata.len(), progress })
    }
}

/// Returns the offset to go on from.
fn read_last_checkpoint(file: &File, mut take: impl FnMut(Item)) -> Result<u64, ReadError> {
    let (outline, mut state) = (Outline::read(file)?, Vec::new());
    outline.copy(file, Bytes(0), &mut state)?;
    Reader::new(&*state)?.try_for_each(|item| item.map(&mut take))?;
    Ok(outline.end_offset())
}

/// Returns the offset to go on from.
fn read_chunks(input: Watched<&File, impl Progress>, mut take: impl FnMut(Item)) -> Result<u64, ReadError> {
    let start = input.offset;
    let mut reader = if start == 0 { Reader::new(input)? } else { Reader::resume(input, start)? };
    while let Some(item) = reader.next().transpose()? {
        // The rest of a torn chunk may yet arrive, so it is read again next time, and told only once.
        if let Item::Damage(damage) = item
            && damage.is_tail
        {
            if start == 0 {
                take(item);
            }
            return Ok(damage.offset);
        }
        take(item);
    }
    Ok(reader.offset())
}

fn is_same_file(first: &Metadata, second: &Metadata) -> bool {
    #[cfg(unix)]
    let identity = std::os::unix::fs::MetadataExt::ino;
    #[cfg(not(unix))]
    let identity = |metadata: &Metadata| metadata.created().ok();
    identity(first) == identity(second)
}
