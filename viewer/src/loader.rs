//! Reads a recording on a thread of its own, and goes on reading as the file grows.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_analysis::explore::{Exploration, Explorer, Focus, Period};
use vramtrace_format::Place;
use vramtrace_store::read::{Follower, LogOptions, Start, Update, snapshot_version};
use vramtrace_symbols::Completer;

use crate::Options;
use crate::fonts::Fonts;
use crate::ranks::Alignment;

/// A smaller file is read whole before a preview would be.
const MIN_BYTES_FOR_PREVIEW: u64 = 2 << 20;
/// A larger one is opened by its checkpoints anyway, unless release 1 wrote it.
const MAX_BYTES_FOR_PREVIEW: u64 = 64 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);
/// Analysing a file that is being followed gets at most this share of the time.
const FOLLOW_DUTY: u32 = 5;

type Failure = Box<dyn std::error::Error>;

/// The parts of a large file that the window shows.
#[derive(Clone, Copy, PartialEq)]
pub struct Wish {
    pub view: Period,
    /// `None` if no events are needed for it.
    pub focus: Option<(Place, Focus)>,
}

#[derive(Clone)]
pub struct Document {
    /// For a large file, these two have the events in view and those of the selected moment.
    pub exploration: Arc<Exploration>,
    pub at_focus: Arc<Exploration>,
    /// No other has the same. The first is that of the figures, and the others change with the two above.
    pub version: u64,
    pub view_version: u64,
    pub focus_version: u64,
    pub served: Option<Wish>,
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
    wish: Option<Wish>,
}

#[derive(Default)]
struct Shared {
    status: Mutex<Status>,
    wished: Condvar,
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
                may_preview: !options.skips_preview && alignment.is_none(),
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

    /// False if the file is no longer being read, so that no document will have those parts.
    pub fn ask(&self, wish: Wish) -> bool {
        self.shared.status().wish = Some(wish);
        self.shared.wished.notify_one();
        !self.status().has_stopped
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
    may_preview: bool,
    alignment: Option<Alignment>,
    fonts: Fonts,
    shared: Arc<Shared>,
    context: egui::Context,
}

impl Worker {
    fn run(&mut self, path: &Path) -> Result<(), Failure> {
        let size = std::fs::metadata(path)?.len();
        let is_slow =
            |version| size >= MIN_BYTES_FOR_PREVIEW && (size <= MAX_BYTES_FOR_PREVIEW || version == 1);
        // If there is no preview to be had, reading it all will say why.
        if self.may_preview && snapshot_version(path).is_some_and(is_slow) {
            let mut preview = Follower::new(self.logs.clone(), Start::LastCheckpoint);
            let _ = self.catch_up(&mut preview, path, true);
        }
        let mut follower = Follower::new(self.logs.clone(), Start::FirstEvent);
        while !self.is_cancelled() {
            let repeated_work = self.catch_up(&mut follower, path, false)?;
            self.serve_until_change(&mut follower, path, repeated_work * FOLLOW_DUTY)?;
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
        let outcome = match is_preview {
            false => follower.play(path, progress, &mut self.explorer, Explorer::restart),
            true => follower.catch_up(path, progress, |update| match update {
                Update::Restart => self.explorer.restart(),
                Update::Item(item) => self.explorer.feed(item),
            }),
        };
        if self.is_cancelled() {
            return Ok(Duration::ZERO);
        }
        outcome?;
        let started = if follower.resumes() { Instant::now() } else { started };
        self.publish(follower, path, is_preview)?;
        Ok(started.elapsed())
    }

    fn publish(&mut self, follower: &mut Follower, path: &Path, is_preview: bool) -> Result<(), Failure> {
        self.completer.complete(self.explorer.catalog_mut());
        let offset =
            self.alignment.as_mut().and_then(|alignment| alignment.offset(|| self.explorer.extent()));
        self.explorer.align(offset);
        let mut exploration = self.explorer.exploration()?;
        follower.archive().map(|archive| self.explorer.survey(&mut exploration, archive)).transpose()?;
        let (exploration, version) = (Arc::new(exploration), new_version());
        let mut advice = if exploration.report.lacks_lines { self.completer.advice() } else { Vec::new() };
        advice.extend(self.fonts.cover(&self.context, &exploration, &path.to_string_lossy()));
        let mut document = Document {
            at_focus: exploration.clone(),
            exploration,
            version,
            view_version: version,
            focus_version: version,
            served: None,
            is_preview,
            is_aligned: offset.is_some(),
            advice,
        };
        self.serve(follower, &mut document)?;
        self.update(|status| {
            (status.document, status.progress) = (Some(document), status.progress.filter(|_| is_preview))
        });
        Ok(())
    }

    /// Returns also when it has been cancelled. It does not look at the file during `rest`.
    fn serve_until_change(
        &self,
        follower: &mut Follower,
        path: &Path,
        rest: Duration,
    ) -> Result<(), Failure> {
        let mut next_look = Instant::now() + rest + FOLLOW_INTERVAL;
        while !self.is_cancelled() {
            let is_served = |status: &mut Status| {
                status.document.as_ref().is_none_or(|document| document.served == status.wish)
            };
            let waited =
                self.shared.wished.wait_timeout_while(self.shared.status(), FOLLOW_INTERVAL, is_served);
            let mut status = waited.unwrap_or_else(PoisonError::into_inner).0;
            let unserved = (!is_served(&mut status)).then(|| status.document.clone()).flatten();
            drop(status);
            if let Some(mut document) = unserved {
                self.serve(follower, &mut document)?;
                self.update(|status| status.document = Some(document));
            }
            if Instant::now() >= next_look {
                next_look = Instant::now() + FOLLOW_INTERVAL;
                if follower.has_changed(path) && !self.shared.is_paused.load(Ordering::Relaxed) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn serve(&self, follower: &mut Follower, document: &mut Document) -> Result<(), Failure> {
        document.served = self.shared.status().wish;
        let Some((wish, archive)) = document.served.zip(follower.archive()) else { return Ok(()) };
        if let Some(zoomed) = self.explorer.zoom(&document.exploration, archive, wish.view)? {
            (document.exploration, document.view_version) = (Arc::new(zoomed), new_version());
        }
        if let Some((place, focus)) = wish.focus
            && let Some(found) = self.explorer.seek(&document.at_focus, archive, place, focus)?
        {
            (document.at_focus, document.focus_version) = (Arc::new(found), new_version());
        }
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.shared.status());
        self.context.request_repaint();
    }

    fn is_cancelled(&self) -> bool {
        self.shared.is_cancelled.load(Ordering::Relaxed)
    }
}

fn new_version() -> u64 {
    static VERSIONS: AtomicU64 = AtomicU64::new(0);
    VERSIONS.fetch_add(1, Ordering::Relaxed)
}
