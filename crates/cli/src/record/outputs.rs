//! Finds the snapshots that the program's processes create, and stores names in them as they grow.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vramtrace::launch;
use vramtrace_format::{Chunk, Definitions, Encoder, Process, Source};
use vramtrace_symbols::{Annotator, Resolver};

use crate::terminal::say;

const INTERVAL: Duration = Duration::from_millis(50);
/// Listing a large folder is slow, so it is done less often than following the files.
const LISTING_INTERVAL: Duration = Duration::from_millis(250);

pub struct Written {
    /// Spelled as the user spelled the first.
    pub path: PathBuf,
    pub recording: Option<(Source, Process)>,
}

impl Written {
    /// For what only the launcher knows.
    pub fn add(&self, definitions: Definitions) -> Result<()> {
        let Some((source, _)) = self.recording.as_ref().filter(|_| !definitions.is_empty()) else {
            return Ok(());
        };
        let mut chunk = Vec::new();
        Encoder::default().encode(*source, &Chunk::Definitions(definitions), &mut chunk)?;
        Ok(vramtrace_store::append(&fs::File::options().append(true).open(&self.path)?, &chunk)?)
    }
}

pub struct Outputs {
    path: PathBuf,
    absolute_path: PathBuf,
    symbol_paths: Vec<PathBuf>,
    /// Where the file that was at `path` has gone.
    set_aside: Option<PathBuf>,
    /// The names that are being followed, or belong to an earlier run.
    known: BTreeSet<OsString>,
    /// Each with its length when it was last read.
    files: Vec<(Annotator, u64)>,
    last_listing: Instant,
}

impl Outputs {
    /// Fails now, before the program runs, if `path` could not be written later.
    pub fn prepare(path: &Path, symbol_paths: Vec<PathBuf>) -> Result<Self> {
        let path = &launch::follow_links(path);
        let checked = (|| {
            let absolute_path = std::path::absolute(path)?;
            if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                return Err(std::io::ErrorKind::IsADirectory.into());
            }
            // Beside a file that is being recorded to, the recorder takes a name of its own.
            let set_aside = if launch::is_in_use(path) { None } else { launch::set_aside(path)? };
            if !path.exists() {
                match fs::File::create_new(path) {
                    Ok(_) => fs::remove_file(path)?,
                    // The recorder says so if the disk is still full when it needs it.
                    Err(error) if error.kind() == std::io::ErrorKind::StorageFull => {}
                    Err(error) => return Err(error),
                }
            }
            Ok((absolute_path, set_aside))
        })();
        let (absolute_path, set_aside) =
            checked.with_context(|| format!("cannot record to {}", path.display()))?;
        let mut outputs = Self {
            path: path.to_owned(),
            absolute_path,
            symbol_paths,
            set_aside,
            known: BTreeSet::new(),
            files: Vec::new(),
            last_listing: Instant::now(),
        };
        outputs.known = outputs.siblings();
        outputs.known.extend(path.file_name().filter(|_| path.is_file()).map(OsString::from));
        Ok(outputs)
    }

    pub fn absolute_path(&self) -> &Path {
        &self.absolute_path
    }

    /// Follows on a thread of its own, so that a large binary delays no signal.
    pub fn follow(mut self) -> Following {
        let (stop, stopped) = mpsc::channel::<()>();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                self.discover(self.last_listing.elapsed() >= LISTING_INTERVAL);
                // Trouble that lasts is reported at the end.
                self.annotate(|_, _| {});
            }
            self
        });
        Following { stop, thread }
    }

    /// `may_record_later` is true if some of the program's processes live on.
    pub fn finish(mut self, may_record_later: bool) -> Vec<Written> {
        self.discover(true);
        self.annotate(|path, error| say(format_args!("cannot store names in {}: {error}", path.display())));
        match &self.set_aside {
            // With nothing recorded, everything is left as it was found.
            Some(earlier)
                if self.files.is_empty() && !may_record_later && fs::rename(earlier, &self.path).is_ok() =>
            {
                say(format_args!("{} is from an earlier run, and is unchanged", self.path.display()));
            }
            Some(earlier) => {
                say(format_args!("the earlier {} is now {}", self.path.display(), earlier.display()))
            }
            None => {}
        }
        let written = |(annotator, _): &(Annotator, u64)| Written {
            path: annotator.path().to_owned(),
            recording: annotator.recording().cloned(),
        };
        // The recorder has announced its snapshots itself. A cap may have deleted a file.
        let is_recording = |(annotator, _): &&(Annotator, u64)| {
            annotator.path().exists()
                && !launch::is_automatic_snapshot(
                    &self.path,
                    annotator.path().file_name().unwrap_or_default(),
                )
        };
        let remaining: Vec<_> = self.files.iter().filter(is_recording).map(written).collect();
        match self.files.first().filter(|_| remaining.is_empty()) {
            Some((deleted, _)) => vec![Written { path: deleted.path().to_owned(), recording: None }],
            None => remaining,
        }
    }

    fn discover(&mut self, with_siblings: bool) {
        // Siblings come only after the first file.
        let mut names: Vec<_> =
            self.path.file_name().filter(|_| self.path.exists()).map(OsString::from).into_iter().collect();
        if with_siblings && (!names.is_empty() || !self.files.is_empty()) {
            self.last_listing = Instant::now();
            names.extend(self.siblings());
        }
        for name in names {
            let path = self.path.with_file_name(&name);
            if self.known.insert(name) {
                self.files.push((Annotator::new(path, Resolver::new(self.symbol_paths.clone())), 0));
            }
        }
    }

    fn siblings(&self) -> BTreeSet<OsString> {
        let entries =
            self.absolute_path.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten();
        entries
            .flatten()
            .map(|entry| entry.file_name())
            .filter(|name| {
                launch::is_sibling(&self.path, name) || launch::is_automatic_snapshot(&self.path, name)
            })
            .collect()
    }

    fn annotate(&mut self, report: impl Fn(&Path, std::io::Error)) {
        for (annotator, read_length) in &mut self.files {
            let length = fs::metadata(annotator.path()).map_or(0, |metadata| metadata.len());
            if length != *read_length {
                match annotator.catch_up() {
                    Ok(_) => *read_length = length,
                    Err(error) => report(annotator.path(), error),
                }
            }
        }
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
