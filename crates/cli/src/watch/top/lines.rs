//! Follows the snapshot that a process is writing, for its live lines.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace_analysis::{OwnershipRules, Replay, Report};
use vramtrace_store::read::{Follower, LogOptions, Start, Update};
use vramtrace_symbols::Completer;
use vramtrace_watch::{GpuProcess, procfs};

/// Following gets at most this share of the time.
const DUTY: u32 = 5;
const NOT_RECORDED: &str = "This process is not being recorded, has ended, or belongs to another user. To see its lines, start it with: vramtrace record -- PROGRAM";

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
            let mut follower = Follower::new(LogOptions::default(), Start::LastCheckpoint);
            let (mut replay, mut completer) = (Replay::default(), Completer::new(Vec::new()));
            let mut catch_up = || -> Result<Report> {
                let path = pid.and_then(procfs::recording_of).with_context(|| {
                    pid.map_or(NOT_RECORDED.to_owned(), |pid| {
                        format!("{NOT_RECORDED}   Or, with no restart: vramtrace attach {pid}")
                    })
                })?;
                follower.catch_up(
                    &path,
                    |_| ControlFlow::Continue(()),
                    |update| match update {
                        Update::Restart => replay = Replay::default(),
                        Update::Item(item) => replay.feed(item),
                    },
                )?;
                completer.complete(replay.catalog_mut());
                Ok(Report::new(&replay.recording()?, &OwnershipRules::default()))
            };
            while wanted.strong_count() > 0 {
                let began = Instant::now();
                let report = catch_up().map(Arc::new).map_err(|error| format!("{error:#}"));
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
