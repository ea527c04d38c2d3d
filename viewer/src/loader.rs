//! Reads a recording on a thread of its own, and goes on reading as the file grows.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_analysis::explore::{Exploration, Explorer};
use vramtrace_format::{Bytes, Item, Reader};
use vramtrace_interop::LogOptions;
use vramtrace_store::Outline;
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
        let mut status = self.shared.status.lock().unwrap_or_else(PoisonError::into_inner).clone();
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
        if !std::fs::metadata(path)?.is_file() {
            return Err("it is not a regular file".into());
        }
        let mut file = File::open(path)?;
        if !vramtrace_interop::is_snapshot(&beginning_of(&file)?) {
            return self.import(path);
        }
        // If there is no preview to be had, reading it all will say why.
        if file.metadata()?.len() >= MIN_BYTES_FOR_PREVIEW
            && self.alignment.is_none()
            && self.preview(&file).is_ok()
        {
            let _ = self.publish(path, true);
        }
        self.explorer.restart();
        let mut offset = 0;
        while !self.is_cancelled() {
            let (then, beginning) = (file.metadata()?, beginning_of(&file)?);
            offset = self.read(&file, offset, then.len())?;
            let started = Instant::now();
            if !self.is_cancelled() {
                self.publish(path, false)?;
            }
            std::thread::sleep(started.elapsed() * FOLLOW_DUTY);
            let Some(now) = self.wait_for_change(path, &then) else { break };
            // A recording under a cap is replaced now and then, and `cp` writes over one in place.
            let has_only_grown = is_same_file(&now, &then)
                && now.len() >= offset
                && beginning_of(&file)?.starts_with(&beginning);
            if !has_only_grown {
                (file, offset) = (File::open(path)?, 0);
                self.explorer.restart();
            }
        }
        Ok(())
    }

    /// Another tool's file is read afresh whenever it changes.
    fn import(&mut self, path: &Path) -> Result<(), Failure> {
        loop {
            let (file, started) = (File::open(path)?, Instant::now());
            let then = file.metadata()?;
            let watched = Watched {
                file,
                length: then.len(),
                read_bytes: 0,
                shared: self.shared.clone(),
                context: self.context.clone(),
            };
            self.explorer.restart();
            let outcome = vramtrace_interop::read(watched, &self.logs)
                .and_then(|mut items| items.try_for_each(|item| item.map(|item| self.explorer.feed(item))));
            if self.is_cancelled() {
                return Ok(());
            }
            outcome?;
            self.publish(path, false)?;
            std::thread::sleep(started.elapsed() * FOLLOW_DUTY);
            if self.wait_for_change(path, &then).is_none() {
                return Ok(());
            }
        }
    }

    fn preview(&mut self, file: &File) -> Result<(), Failure> {
        let mut state = Vec::new();
        Outline::read(file)?.copy(file, Bytes(0), &mut state)?;
        Reader::new(&*state)?.try_for_each(|item| item.map(|item| self.explorer.feed(item)))?;
        Ok(())
    }

    /// Returns the offset to go on from.
    fn read(&mut self, mut file: &File, offset: u64, length: u64) -> Result<u64, Failure> {
        file.seek(SeekFrom::Start(offset))?;
        let mut reader = if offset == 0 { Reader::new(file)? } else { Reader::resume(file, offset)? };
        let mut reported = Instant::now();
        while let Some(item) = reader.next().transpose()?.filter(|_| !self.is_cancelled()) {
            // The rest of a torn chunk may yet arrive.
            if let Item::Damage(damage) = item
                && damage.is_tail
            {
                if offset == 0 {
                    self.explorer.feed(item);
                }
                return Ok(damage.offset);
            }
            self.explorer.feed(item);
            if reported.elapsed() >= PROGRESS_INTERVAL {
                reported = Instant::now();
                self.update(|status| {
                    status.progress = status.progress.map(|_| reader.offset() as f32 / length as f32)
                });
            }
        }
        Ok(reader.offset())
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

    /// `None` once it has been cancelled.
    fn wait_for_change(&self, path: &Path, then: &Metadata) -> Option<Metadata> {
        while !self.is_cancelled() {
            std::thread::sleep(FOLLOW_INTERVAL);
            // A restarted server's new file is empty until it first uses CUDA.
            let now = std::fs::metadata(path).ok().filter(|now| now.is_file() && now.len() > 0);
            let changed = now.filter(|now| {
                (now.len(), now.modified().ok()) != (then.len(), then.modified().ok())
                    || !is_same_file(now, then)
            });
            if changed.is_some() && !self.shared.is_paused.load(Ordering::Relaxed) {
                return changed;
            }
        }
        None
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.shared.status.lock().unwrap_or_else(PoisonError::into_inner));
        self.context.request_repaint();
    }

    fn is_cancelled(&self) -> bool {
        self.shared.is_cancelled.load(Ordering::Relaxed)
    }
}

/// A file whose reading shows as progress, and can be cancelled.
struct Watched {
    file: File,
    length: u64,
    read_bytes: u64,
    shared: Arc<Shared>,
    context: egui::Context,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.shared.is_cancelled.load(Ordering::Relaxed) {
            return Err(io::Error::other("cancelled"));
        }
        let count = self.file.read(buffer)?;
        self.read_bytes += count as u64;
        if let Some(progress) =
            &mut self.shared.status.lock().unwrap_or_else(PoisonError::into_inner).progress
        {
            *progress = self.read_bytes as f32 / self.length.max(1) as f32;
            self.context.request_repaint_after(PROGRESS_INTERVAL);
        }
        Ok(count)
    }
}

/// Enough to hold the process's ID and the time at which it started.
fn beginning_of(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(1024).read_to_end(&mut bytes).map(|_| bytes)
}

fn is_same_file(first: &Metadata, second: &Metadata) -> bool {
    #[cfg(unix)]
    let identity = std::os::unix::fs::MetadataExt::ino;
    #[cfg(not(unix))]
    let identity = |metadata: &Metadata| metadata.created().ok();
    identity(first) == identity(second)
}
