//! Hands the recorder to the new thread, and takes what it records.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use vramtrace_recorder::spool::{self, Kind};

use crate::loader::{FAILURE_MARK, MAX_REQUEST_WAIT};
use crate::process::Pid;
use crate::target::Target;
use crate::tracee::ShortCount;
use crate::{Error, inject, permission};

const PAUSE: Duration = Duration::from_millis(1);
/// Longer than the recorder waits for an earlier recording to end.
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(20);
const MAX_FAILURE_BYTES: usize = 1024;

/// The recorder stops by itself once this is dropped, or this process is killed.
pub struct Attachment {
    spool: File,
    in_target: InTarget,
    read_until: u64,
}

pub enum News {
    Began,
    Chunks(Vec<u8>),
    /// Lines for standard error.
    Messages(String),
    /// The recorder has taken its hooks out, or the process has ended or executed another program.
    Gone,
}

/// A file in memory that the target has open.
struct InTarget {
    descriptor: PathBuf,
    name: PathBuf,
}

impl Attachment {
    /// `recorder` is the shared library, and `variables` are the `VRAMTRACE_*` variables that it is to go by.
    pub fn request(
        mut target: Target,
        recorder: &[u8],
        variables: &[(&str, String)],
        is_interrupted: &dyn Fn() -> bool,
        warn: fn(ShortCount),
    ) -> Result<Self, Error> {
        let (pid, token) = (target.pid, RandomState::new().hash_one(std::process::id()));
        // Whoever may trace it may still be kept from its files.
        let denied = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Error::NotPermitted(permission::explain(pid)),
            _ => error.into(),
        };
        fs::read_dir(pid.path("fd")).map_err(denied)?;
        inject::start_thread(&mut target, token, is_interrupted, warn)?;
        // The recorder's file is made last, so by then the spool has the descriptor that it keeps.
        let (mut library, _) = InTarget::open(pid, "recorder", token).ok_or(Error::NoThread)?;
        let (mut spool, in_target) = InTarget::open(pid, "spool", token).ok_or(Error::NoThread)?;
        library.write_all(recorder)?;
        spool.lock()?;
        let lines: String = variables.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        let request = spool::encode(Kind::Request, lines.as_bytes())?;
        spool.write_all(&request)?;
        Ok(Self { spool, in_target, read_until: request.len() as u64 })
    }

    /// Gives `take` what comes before the recording has begun, such as its first chunks.
    pub fn wait_for_start(
        &mut self,
        is_interrupted: &dyn Fn() -> bool,
        mut take: impl FnMut(News),
    ) -> Result<(), Error> {
        let since = Instant::now();
        while since.elapsed() < MAX_ANSWER_WAIT {
            match self.news()? {
                Some(News::Began) => return Ok(()),
                Some(News::Gone) => {
                    return Err(self.failure_to_load().map_or(Error::Ended, Error::CannotLoad));
                }
                Some(news) => take(news),
                None if is_interrupted() => return Err(Error::Interrupted),
                None => std::thread::sleep(PAUSE),
            }
        }
        Err(Error::NoAnswer(MAX_ANSWER_WAIT.as_secs()))
    }

    /// `None` if there is nothing for now.
    pub fn news(&mut self) -> Result<Option<News>, Error> {
        // This is asked first, since whatever the recorder wrote before it let go is still to be read.
        let is_gone = !self.in_target.is_open();
        while let Some(spool::Record { kind, contents, end }) = spool::read(&self.spool, self.read_until)? {
            self.read_until = end;
            self.give_back_memory();
            let text = || String::from_utf8_lossy(&contents).into_owned();
            return Ok(Some(match kind {
                Some(Kind::Refusal) => return Err(Error::Refused(text())),
                Some(Kind::Began) => News::Began,
                Some(Kind::Messages) => News::Messages(text()),
                Some(Kind::Chunks) => News::Chunks(contents),
                Some(Kind::Request) | None => continue,
            }));
        }
        Ok(is_gone.then_some(News::Gone))
    }

    /// Has the recorder complete the recording and take its hooks out.
    pub fn stop(&self) -> io::Result<()> {
        self.spool.unlock()
    }

    fn failure_to_load(&self) -> Option<String> {
        let mut text = [0; MAX_FAILURE_BYTES];
        let length = self.spool.read_at(&mut text, self.read_until).ok()?;
        Some(String::from_utf8_lossy(text[..length].strip_prefix(&[FAILURE_MARK])?).into_owned())
    }

    #[allow(unsafe_code)]
    fn give_back_memory(&self) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: Takes no pointer. If it fails, the recorder drops events as it does for a stalled disk.
        unsafe { libc::fallocate(self.spool.as_raw_fd(), mode, 0, self.read_until as i64) };
    }
}

impl InTarget {
    /// Waits for the new thread to have made it.
    fn open(pid: Pid, kind: &str, token: u64) -> Option<(File, Self)> {
        let (name, since) =
            (PathBuf::from(format!("/memfd:vramtrace-{kind}-{token:x} (deleted)")), Instant::now());
        let open = |entry: fs::DirEntry| {
            let found = Some(Self { descriptor: entry.path(), name: name.clone() }).filter(Self::is_open)?;
            let file = File::options().read(true).write(true).open(&found.descriptor).ok()?;
            // The descriptor may have become one of the program's meanwhile, which must not be written to.
            let opened =
                Self { descriptor: format!("/proc/self/fd/{}", file.as_raw_fd()).into(), name: name.clone() };
            opened.is_open().then_some((file, found))
        };
        while since.elapsed() < MAX_REQUEST_WAIT {
            if let Some(found) = fs::read_dir(pid.path("fd")).ok()?.flatten().find_map(open) {
                return Some(found);
            }
            std::thread::sleep(PAUSE);
        }
        None
    }

    fn is_open(&self) -> bool {
        fs::read_link(&self.descriptor).is_ok_and(|name| name == self.name)
    }
}
