//! Which file a process records to, and writing to that file and no other.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::os;

const MODE: u32 = 0o644;

/// Where a link to a regular file leads, whether that exists yet or not. The link itself, which
/// may be `/dev/stdout`, is never renamed.
pub fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return path.to_owned();
    }
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_LINKS).last().unwrap_or_default()
}

/// Renames an earlier recording at `path` to `path.1`, or the next free number, and returns that
/// name. A device or a pipe stays where it is.
pub fn set_aside(path: &Path) -> io::Result<Option<PathBuf>> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => return Ok(None),
        Ok(found) if found.len() == 0 => return fs::remove_file(path).map(|()| None),
        Ok(_) => {}
        Err(_) => return Ok(None),
    }
    let numbered = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{number}"));
        PathBuf::from(name)
    };
    let free = (1..)
        .map(numbered)
        .find(|name| fs::symlink_metadata(name).is_err())
        .ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(path, &free).map(|()| Some(free))
}

/// Whether `name` is what a further process would call its file, beside the one at `path`.
pub fn is_sibling(path: &Path, name: &OsStr) -> bool {
    let (prefix, suffix) = around_process_id(path);
    let middle = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
    let middle = middle.and_then(|rest| rest.strip_suffix(suffix.as_encoded_bytes()));
    middle.is_some_and(|id| !id.is_empty() && id.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-'))
}

/// `run.vram` becomes `run.` and `.vram`.
fn around_process_id(path: &Path) -> (OsString, OsString) {
    let mut prefix = path.file_stem().unwrap_or_default().to_owned();
    prefix.push(".");
    let mut suffix = OsString::from(".");
    suffix.push(path.extension().unwrap_or("vram".as_ref()));
    (prefix, suffix)
}

pub struct Output {
    path: PathBuf,
    /// Not closed unless it is still ours.
    file: ManuallyDrop<File>,
    inode: (u64, u64),
}

impl Output {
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
        // A daemon may close every descriptor, and open a file of its own under the same number.
        if !self.is_still_ours() {
            let reopened = Self::reopen(&self.path)?;
            if reopened.inode != self.inode {
                reopened.close();
                return Err(io::Error::other("the program closed the file, and it has been replaced"));
            }
            *self = reopened;
        }
        vramtrace_format::append(&self.file, chunks)
    }

    fn create(path: &Path) -> io::Result<Self> {
        Self::new(path, File::options().append(true).create_new(true).mode(MODE).open(path)?)
    }

    fn reopen(path: &Path) -> io::Result<Self> {
        // Opening a pipe that nobody reads would otherwise block.
        let file = File::options().append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        os::clear_nonblocking(&file);
        Self::new(path, file)
    }

    fn new(path: &Path, file: File) -> io::Result<Self> {
        // A clone is numbered 3 or above, where a program with closed stdio cannot print into it.
        let file = file.try_clone()?;
        Ok(Self { path: path.to_owned(), inode: inode(&file)?, file: ManuallyDrop::new(file) })
    }

    fn is_still_ours(&self) -> bool {
        inode(&self.file).is_ok_and(|found| found == self.inode)
    }

    /// Closes the file, unless the program has done so.
    pub fn close(self) {
        if self.is_still_ours() {
            drop(ManuallyDrop::into_inner(self.file));
        }
    }
}

fn inode(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}
