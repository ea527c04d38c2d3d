//! A file, a pipe or standard input, read from its start to its end.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use vramtrace_format::{Item, Player};

use super::contents::Contents;
use super::watched::Watched;
use super::{Items, LogOptions, Progress, ReadError, detect};

pub struct Input {
    path: PathBuf,
    logs: LogOptions,
    /// A copy of a pipe, which is deleted with this.
    spooled: Option<TempPath>,
}

impl Input {
    /// The path that stands for standard input.
    pub const STDIN: &str = "-";

    pub fn new(path: &Path, logs: LogOptions) -> Self {
        Self { path: path.to_owned(), logs, spooled: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Once it is kept: a regular file with its contents.
    pub fn local_path(&self) -> &Path {
        self.spooled.as_deref().unwrap_or(&self.path)
    }

    /// Lets it be read more than once, which for a pipe takes a temporary copy.
    pub fn keep(&mut self) -> Result<(), ReadError> {
        if self.spooled.is_none() && (self.is_stdin() || !std::fs::metadata(&self.path)?.is_file()) {
            let (mut pipe, _) = self.open()?;
            let mut copy =
                tempfile::Builder::new().prefix("vramtrace-").tempfile().map_err(ReadError::Spool)?;
            io::copy(&mut pipe, &mut copy)?;
            self.spooled = Some(copy.into_temp_path());
        }
        Ok(())
    }

    pub fn items<'a>(&self, progress: impl Progress + 'a) -> Result<Items<'a>, ReadError> {
        let (input, length) = self.open()?;
        detect::items(Watched { input, offset: 0, length, progress }, &self.logs)
    }

    /// Decodes on a thread of its own, while `take` works on the chunk before.
    pub fn feed(&self, progress: impl Progress + Send, take: impl FnMut(Item)) -> Result<(), ReadError> {
        let (sender, decoded) = std::sync::mpsc::sync_channel(1);
        let decode =
            move || self.items(progress)?.try_for_each(|item| item.map(|item| _ = sender.send(item)));
        std::thread::scope(|scope| {
            let decoder = std::thread::Builder::new().spawn_scoped(scope, decode)?;
            decoded.into_iter().for_each(take);
            decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// As `feed`, without the events that `player` can do without. Only a regular file can be read so, and the
    /// checkpoints of version 1 lack figures that its events give.
    pub fn play(&self, progress: impl Progress + Send, player: &mut impl Player) -> Result<(), ReadError> {
        let path = self.spooled.as_deref().or((!self.is_stdin()).then_some(&*self.path));
        match path.filter(|path| detect::snapshot_version(path) > Some(1)) {
            Some(path) => Contents::new(File::open(path)?, false).catch_up(progress, player).map(drop),
            None => self.feed(progress, |item| player.feed(item)),
        }
    }

    fn is_stdin(&self) -> bool {
        self.path == Path::new(Self::STDIN)
    }

    /// With its length, or zero.
    fn open(&self) -> Result<(Box<dyn Read>, u64), ReadError> {
        let file = match &self.spooled {
            Some(copy) => File::open(copy)?,
            None if !self.is_stdin() => File::open(&self.path)?,
            None if io::stdin().is_terminal() => return Err(ReadError::Terminal),
            None => return Ok((Box::new(io::stdin().lock()), 0)),
        };
        let length = file.metadata()?.len();
        Ok((Box::new(file), length))
    }
}
