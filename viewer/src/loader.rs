//! Reads a recording on a thread of its own, and goes on reading as the file grows.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_analysis::explore::{Exploration, Explorer};
use vramtrace_store::read::{Follower, LogOptions, Start, Update, holds_snapshot};
use vramtrace_symbols::Completer;

use crate::Options;
use crate::fonts::Fonts;
use crate::ranks::Alignment;

/// A smaller file is read whole before a preview would be.
const MIN_BYTES_FOR_PREVIEW: u64 = 2 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);
/// Analysing a file that is being followed gets at most this share of the time.
const FOLLOW_DUTY: u32 = 5;

type Failure = Box<dyn std::error::Error>;

#[derive(Clone)]
pub struct Document {
    pub exploration: Arc<Exploration>,
    /// No other has the same.
    pub version: u64,
    /// It is from the file's last checkpoint, so it has the figures and few events.
    pub is_preview: bool,
    /// It is on the clock of a job.
    pub is_aligned: bool,
    /// What is missing for it to be read well, and what to do.
    pub advice: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Status {
    pub document: Option<Document>,
    /// From 0 to 1, until the file has been read once.
    pub progress: Option<f32>,
    pub error: Option<String>,
    /// The file is no longer being read or followed.
    pub has_stopped: bool,
}

#[derive(Default)]
struct Shared {
    status: Mutex<Status>,
    is_cancelled: AtomicBool,
    is_paused: AtomicBool,
}

impl Shared {
    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Loader {
    pub path: PathBuf,
    shared: Arc<Shared>,
}

impl Loader {
    pub fn start(
        context: &egui::Context,
        path: PathBuf,
        options: &Options,
        alignment: Option<Alignment>,
    ) -> Self {
        let status = Mutex::new(Status { progress: Some(0.0), ..Status::default() });
        let shared = Arc::new(Shared { status, ..Shared::default() });
        let (context, own_path, own_shared, options) =
            (context.clone(), path.clone(), shared.clone(), options.clone());
        std::thread::spawn(move || {
            let mut worker = Worker {
                explorer: Explorer::new(options.rules),
                completer: Completer::new(options.symbol_paths),
                logs: options.logs,
                alignment,
                fonts: Fonts::default(),
                shared: own_shared,
                context,
            };
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| worker.run(&own_path)));
            // The other ranks must not wait for this one.
            worker.alignment = None;
            if let Err(error) = outcome.unwrap_or_else(|_| Err("an internal error".into())) {
                worker.update(|status| {
                    (status.progress, status.error) = (None, Some(format!("{}: {error}", own_path.display())))
                });
            }
        });
        Self { path, shared }
    }

    pub fn status(&self) -> Status {
        let mut status = self.shared.status().clone();
        status.has_stopped = status.error.is_some() || self.shared.is_cancelled.load(Ordering::Relaxed);
        status.progress.take_if(|_| status.has_stopped);
        status
    }

    /// What has been shown stays.
    pub fn cancel(&self) {
        self.shared.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn set_following(&self, follows: bool) {
        self.shared.is_paused.store(!follows, Ordering::Relaxed);
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.cancel();
    }
}

struct Worker {
    explorer: Explorer,
    completer: Completer,
    logs: LogOptions,
    alignment: Option<Alignment>,
    fonts: Fonts,
    shared: Arc<Shared>,
    context: egui::Context,
}

impl Worker {
    fn run(&mut self, path: &Path) -> Result<(), Failure> {
        let is_large = std::fs::metadata(path)?.len() >= MIN_BYTES_FOR_PREVIEW;
        // If there is no preview to be had, reading it all will say why.
        if is_large && self.alignment.is_none() && holds_snapshot(path) {
            let mut preview = Follower::new(self.logs.clone(), Start::LastCheckpoint);
            let _ = self.catch_up(&mut preview, path, true);
        }
        let mut follower = Follower::new(self.logs.clone(), Start::FirstEvent);
        while !self.is_cancelled() {
            let repeated_work = self.catch_up(&mut follower, path, false)?;
            std::thread::sleep(repeated_work * FOLLOW_DUTY);
            self.wait_for_change(&follower, path);
        }
        Ok(())
    }

    /// Returns the time taken by what would have to be done again for the next change.
    fn catch_up(
        &mut self,
        follower: &mut Follower,
        path: &Path,
        is_preview: bool,
    ) -> Result<Duration, Failure> {
        let (shared, context, started) = (&self.shared, &self.context, Instant::now());
        let progress = |share| {
            if let Some(progress) = shared.status().progress.as_mut().filter(|_| !is_preview) {
                *progress = share;
                context.request_repaint_after(PROGRESS_INTERVAL);
            }
            if shared.is_cancelled.load(Ordering::Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let outcome = follower.catch_up(path, progress, |update| match update {
            Update::Restart => self.explorer.restart(),
            Update::Item(item) => self.explorer.feed(item),
        });
        if self.is_cancelled() {
            return Ok(Duration::ZERO);
        }
        outcome?;
        let started = if follower.resumes() { Instant::now() } else { started };
        self.publish(path, is_preview)?;
        Ok(started.elapsed())
    }

    fn publish(&mut self, path: &Path, is_preview: bool) -> Result<(), Failure> {
        static VERSIONS: AtomicU64 = AtomicU64::new(0);
        self.completer.complete(self.explorer.catalog_mut());
        let offset =
            self.alignment.as_mut().and_then(|alignment| alignment.offset(|| self.explorer.extent()));
        self.explorer.align(offset);
        let exploration = Arc::new(self.explorer.exploration()?);
        let mut advice = if exploration.report.lacks_lines { self.completer.advice() } else { Vec::new() };
        advice.extend(self.fonts.cover(&self.context, &exploration, &path.to_string_lossy()));
        let document = Document {
            exploration,
            version: VERSIONS.fetch_add(1, Ordering::Relaxed),
            is_preview,
            is_aligned: offset.is_some(),
            advice,
        };
        self.update(|status| {
            (status.document, status.progress) = (Some(document), status.progress.filter(|_| is_preview))
        });
        Ok(())
    }

    /// Returns also when it has been cancelled.
    fn wait_for_change(&self, follower: &Follower, path: &Path) {
        while !self.is_cancelled() {
            std::thread::sleep(FOLLOW_INTERVAL);
            if follower.has_changed(path) && !self.shared.is_paused.load(Ordering::Relaxed) {
                return;
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.shared.status());
        self.context.request_repaint();
    }

    fn is_cancelled(&self) -> bool {
        self.shared.is_cancelled.load(Ordering::Relaxed)
    }
}
