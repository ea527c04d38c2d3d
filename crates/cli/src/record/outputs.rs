//! Has names stored in the program's recordings while it runs, and tells the user what became of the files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace_format::{Process, Source};
use vramtrace_store::write::{EarlierFile, RunFiles};
use vramtrace_symbols::{Annotator, Resolver};

use crate::terminal::say;

const INTERVAL: Duration = Duration::from_millis(50);
/// Listing a large folder is slow, so it is done less often than following the files.
const LISTING_INTERVAL: Duration = Duration::from_millis(250);

pub struct Written {
    /// Spelled as the user spelled the output.
    pub path: PathBuf,
    pub recording: Option<(Source, Process)>,
}

pub struct Outputs {
    files: RunFiles,
    symbol_paths: Vec<PathBuf>,
    /// Where the process's own paths start, if it is in a container.
    root: Option<PathBuf>,
    annotators: HashMap<PathBuf, Annotator>,
}

impl Outputs {
    pub fn prepare(path: &Path, symbol_paths: Vec<PathBuf>, root: Option<PathBuf>) -> Result<Self> {
        let files =
            RunFiles::prepare(path).with_context(|| format!("cannot record to {}", path.display()))?;
        Ok(Self { files, symbol_paths, root, annotators: HashMap::new() })
    }

    pub fn absolute_path(&self) -> &Path {
        self.files.absolute_path()
    }

    /// Follows the files on a separate thread, so that reading a large binary delays no signal.
    pub fn follow(mut self) -> Following {
        let (stop, stopped) = mpsc::channel::<()>();
        let thread = std::thread::spawn(move || {
            let mut last_listing = Instant::now();
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if last_listing.elapsed() >= LISTING_INTERVAL {
                    last_listing = Instant::now();
                    self.files.find_all();
                } else {
                    self.files.find_first();
                }
                // An error that persists is reported by `finish`.
                self.annotate(|_, _| {});
            }
            self
        });
        Following { stop, thread }
    }

    /// `may_record_later` is true if some of the program's processes are still running.
    pub fn finish(mut self, may_record_later: bool) -> Vec<Written> {
        self.files.find_all();
        self.annotate(|path, error| say(format_args!("cannot store names in {}: {error}", path.display())));
        let earlier = self.files.settle_earlier_file(may_record_later);
        let path = self.files.path().display();
        match earlier {
            Some(EarlierFile::PutBack) => {
                say(format_args!("{path} is from an earlier run, and is unchanged"))
            }
            Some(EarlierFile::MovedTo(new)) => {
                say(format_args!("the earlier {path} is now {}", new.display()))
            }
            None => {}
        }
        let written = |path: PathBuf| {
            let annotator = self.annotators.get(&path).filter(|_| path.exists());
            Written { recording: annotator.and_then(Annotator::recording).cloned(), path }
        };
        self.files.recordings().into_iter().map(written).collect()
    }

    fn annotate(&mut self, report: impl Fn(&Path, std::io::Error)) {
        self.files.read_changed(|path| {
            let new = || {
                Annotator::new(
                    path.to_owned(),
                    Resolver::new(self.symbol_paths.clone()).with_root(self.root.clone()),
                )
            };
            let annotator = self.annotators.entry(path.to_owned()).or_insert_with(new);
            annotator.catch_up().map_err(|error| report(path, error)).is_ok()
        });
    }
}

pub struct Following {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Outputs>,
}

impl Following {
    pub fn stop(self) -> Option<Outputs> {
        drop(self.stop);
        self.thread.join().ok()
    }
}
