//! Follows the snapshot that a process is writing, for its live lines.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace_analysis::{OwnershipRules, Replay, Report};
use vramtrace_format::{Bytes, Item, Reader};
use vramtrace_store::Outline;
use vramtrace_symbols::Completer;
use vramtrace_watch::{GpuProcess, procfs};

/// Following gets at most this share of the time.
const DUTY: u32 = 5;
const NOT_RECORDED: &str = "It is not being recorded, has ended, or is another user's. To see its lines, start it with: vramtrace record -- PROGRAM";

type Latest = Option<Result<Arc<Report>, String>>;

/// It is followed for as long as this is kept.
pub struct Lines {
    pub title: String,
    latest: Arc<Mutex<Latest>>,
}

impl Lines {
    pub fn follow(process: &GpuProcess, interval: Duration, changed: impl Fn() + Send + 'static) -> Self {
        let (latest, pid) =
            (Arc::<Mutex<Latest>>::default(), process.identity.as_ref().map(|identity| identity.pid));
        let wanted = Arc::downgrade(&latest);
        std::thread::spawn(move || {
            let mut follower =
                Follower { replay: Replay::default(), position: None, completer: Completer::new(Vec::new()) };
            while wanted.strong_count() > 0 {
                let began = Instant::now();
                let report = follower.report(pid).map(Arc::new).map_err(|error| format!("{error:#}"));
                wanted.upgrade().into_iter().for_each(|latest| {
                    *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(report.clone())
                });
                changed();
                std::thread::sleep(interval.max(began.elapsed() * DUTY));
            }
        });
        Self { title: process.label(), latest }
    }

    /// `None` until it has been read once.
    pub fn latest(&self) -> Latest {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

struct Follower {
    replay: Replay,
    /// The file and how far it has been read. Under a cap it is replaced now and then, and keeping
    /// the old one open keeps its inode from being used again.
    position: Option<(File, u64)>,
    completer: Completer,
}

impl Follower {
    fn report(&mut self, pid: Option<u32>) -> Result<Report> {
        let mut file = File::open(pid.and_then(procfs::recording_of).context(NOT_RECORDED)?)?;
        let inode = file.metadata()?.ino();
        let known = self
            .position
            .take()
            .filter(|(earlier, _)| earlier.metadata().is_ok_and(|earlier| earlier.ino() == inode));
        let mut offset = match known {
            Some((_, offset)) => offset,
            None => self.start_from_last_checkpoint(&file)?,
        };
        file.seek(SeekFrom::Start(offset))?;
        let mut reader = Reader::resume(&file, offset)?;
        offset = loop {
            match reader.next().transpose()? {
                // The rest of a torn chunk is yet to come.
                Some(Item::Damage(damage)) if damage.is_tail => break damage.offset,
                Some(item) => self.replay.feed(item),
                None => break reader.offset(),
            }
        };
        self.position = Some((file, offset));
        let mut recording = self.replay.recording()?;
        self.completer.complete(&mut recording.catalog);
        Ok(Report::new(&recording, &OwnershipRules::default()))
    }

    /// Returns the offset to go on from.
    fn start_from_last_checkpoint(&mut self, file: &File) -> Result<u64> {
        let (outline, mut state) = (Outline::read(file)?, Vec::new());
        outline.copy(file, Bytes(0), &mut state)?;
        self.replay = Replay::default();
        Reader::new(&*state)?.try_for_each(|item| item.map(|item| self.replay.feed(item)))?;
        Ok(outline.end_offset())
    }
}
