//! Keeps a growing recording within its share of the cap, by rolling off its oldest events.
//!
//! During a roll-over the old and the new file are both on the disk, and the share covers both.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use vramtrace_format::Bytes;
use vramtrace_text::words;

use super::cap::{Cap, sixteenths};
use super::earlier;
use super::obstacle::Obstacle;
use super::output::Output;
use super::rewrite::{Watched, rewrite, rewrite_in_place};
use crate::outline::Outline;

/// A survey looks at the other files under the same cap, and takes at most one part in
/// `SURVEY_DUTY` of the time.
const SURVEY_DUTY: u32 = 100;
const MIN_SURVEY_INTERVAL: Duration = Duration::from_millis(500);
const MAX_SURVEY_INTERVAL: Duration = Duration::from_secs(10);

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

    /// Rolls the file over if `needed` more bytes would not fit. Long work calls `progress` as it goes.
    pub fn make_room(&mut self, output: &mut Output, needed: Bytes, progress: &dyn Fn()) -> io::Result<()> {
        let metadata = output.file()?.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        let is_full = |allowance| Bytes(metadata.len()) + needed > sixteenths(allowance, 10);
        let started = Instant::now();
        if started >= self.next_survey || is_full(self.allowance) {
            if let Some(others_running) = earlier::tidy(&self.path, output.inode(), self.cap, progress) {
                self.allowance = self.cap.allowance(1 + others_running);
            }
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
                "the size limit is too small: the live blocks, stacks and names alone need a maximum size of over {}",
                words::bytes(Bytes(needed as u64))
            )));
        }
        let limit = sixteenths(self.allowance, 4);
        // No checkpoint to cut at has been written yet.
        if outline.size_within(limit) >= outline.size_within(Bytes(u64::MAX)) {
            return Ok(());
        }
        let path = match found {
            Some(path) => Ok(path),
            // This creates a deleted file again, with all its figures.
            None if file.metadata()?.nlink() == 0 => {
                Output::claim(&self.path).map(|new| new.path().to_owned())
            }
            // The process may no longer look into the folder, or has changed its root.
            None => Err(io::ErrorKind::PermissionDenied.into()),
        };
        match path.and_then(|path| rewrite(&outline, file, limit, &path, progress)) {
            Ok(next) => *output = next,
            Err(error) if Obstacle::of(&error) == Some(Obstacle::NoSpace) => return Err(error),
            Err(_) => {
                rewrite_in_place(&outline, file, limit, progress)?;
                output.forget_length();
            }
        }
        Ok(())
    }
}
