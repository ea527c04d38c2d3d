//! Which file a process records to, and writing to that file and no other.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::append::append;
use super::descriptor;
use super::family::{around_process_id, set_aside_unless_in_use};

const MODE: u32 = 0o644;

/// Follows symbolic links to a regular file, which need not exist yet. The link itself, which may be
/// `/dev/stdout`, is never renamed.
pub fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return path.to_owned();
    }
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_LINKS).last().unwrap_or_default()
}

/// The file that this process records to.
pub struct Output {
    path: PathBuf,
    /// `None` only once the program has closed it.
    file: Option<File>,
    inode: (u64, u64),
    /// The file's length before the last write.
    length: u64,
}

impl Output {
    /// Begins a recording at `path`, and sets an earlier one aside. Also returns `path` as an absolute
    /// path without links, after which the recording's other files are named.
    pub fn begin(path: &Path) -> io::Result<(PathBuf, Self)> {
        let path = follow_links(&std::path::absolute(path)?);
        set_aside_unless_in_use(&path)?;
        Self::claim(&path).map(|output| (path, output))
    }

    /// Creates `path`. If another process got there first, creates a sibling of it instead.
    pub fn claim(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Self::reopen(path);
        }
        match Self::create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created,
        }
        let (prefix, suffix) = around_process_id(path);
        let pid = std::process::id();
        // A process keeps its ID when it executes another program, and containers reuse IDs.
        let ids = std::iter::once(pid.to_string()).chain((2..).map(|attempt| format!("{pid}-{attempt}")));
        let names = ids.map(|id| OsString::from_iter([&*prefix, id.as_ref(), &*suffix]));
        let mut attempts = names.map(|name| Self::create(&path.with_file_name(name)));
        let is_taken = |attempt: &io::Result<Self>| {
            attempt.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
        };
        attempts.find(|attempt| !is_taken(attempt)).unwrap_or_else(|| Err(ErrorKind::AlreadyExists.into()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, chunks: &[u8]) -> io::Result<()> {
        let length = self.file()?.metadata()?.len();
        if length < std::mem::replace(&mut self.length, length) {
            return Err(io::Error::other(
                "another program has truncated it. Set a maximum size instead of rotating the file",
            ));
        }
        append(self.file()?, chunks)
    }

    pub(super) fn inode(&self) -> (u64, u64) {
        self.inode
    }

    pub(super) fn file(&mut self) -> io::Result<&File> {
        self.let_go_if_closed();
        if self.file.is_none() {
            let reopened = Self::reopen(&self.path)?;
            if reopened.inode != self.inode {
                return Err(io::Error::other(
                    "the program closed the recording's file, and another file now has its path",
                ));
            }
            *self = reopened;
        }
        Ok(self.file.as_ref().ok_or(ErrorKind::NotFound)?)
    }

    /// Where the file is now, which is elsewhere if it has been renamed. `None` if it was deleted.
    pub(super) fn find(&self) -> Option<PathBuf> {
        let renamed = fs::read_link(format!("/proc/thread-self/fd/{}", self.file.as_ref()?.as_raw_fd()));
        let is_ours =
            |path: &PathBuf| fs::metadata(path).is_ok_and(|found| (found.dev(), found.ino()) == self.inode);
        [self.path.clone()].into_iter().chain(renamed).find(is_ours)
    }

    /// The file has been cut short on purpose.
    pub(super) fn forget_length(&mut self) {
        self.length = 0;
    }

    /// Takes the place of the file at `path` in one step.
    pub(super) fn rename(&mut self, path: &Path) -> io::Result<()> {
        fs::rename(&self.path, path).map(|()| self.path = path.to_owned())
    }

    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).create_new(true).mode(MODE).open(path)?;
        // An empty file would take the name from the next try.
        Self::new(path, file).inspect_err(|_| _ = fs::remove_file(path))
    }

    fn reopen(path: &Path) -> io::Result<Self> {
        // Opening a pipe that nobody reads would otherwise block.
        let file = File::options()
            .read(path.is_file())
            .append(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)?;
        descriptor::set_appending(&file, true)?;
        Self::new(path, file)
    }

    fn new(path: &Path, file: File) -> io::Result<Self> {
        // A cloned descriptor is numbered 3 or above, so a program that has closed its stdio cannot
        // print into the file.
        let file = if file.as_raw_fd() <= libc::STDERR_FILENO { file.try_clone()? } else { file };
        descriptor::mark_in_use(&file);
        Ok(Self { path: path.to_owned(), inode: inode(&file)?, file: Some(file), length: 0 })
    }

    /// A daemon may close every descriptor, and open a file of its own under the same number.
    fn let_go_if_closed(&mut self) {
        std::mem::forget(self.file.take_if(|file| inode(file).ok() != Some(self.inode)));
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.let_go_if_closed();
    }
}

fn inode(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}
