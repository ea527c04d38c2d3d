//! What `/proc` says of a process.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(pub u32);

/// Lines of `name: value`.
pub struct Status(pub String);

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_code: bool,
    pub is_writable: bool,
    pub offset: u64,
    pub path: String,
}

/// It reads nothing once the process has executed another program.
pub struct Memory(File);

impl Pid {
    pub fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub fn read(self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.path(name))?).into_owned())
    }

    pub fn status(self) -> io::Result<Status> {
        self.read("status").map(Status)
    }

    pub fn threads(self) -> Vec<Self> {
        let entries = fs::read_dir(self.path("task")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self)).collect()
    }

    pub fn children(self) -> Vec<Self> {
        let lists =
            self.threads().into_iter().flat_map(|thread| self.read(&format!("task/{}/children", thread.0)));
        lists
            .flat_map(|list| Vec::from_iter(list.split_whitespace().flat_map(str::parse).map(Self)))
            .collect()
    }

    pub fn mappings(self) -> io::Result<Vec<Mapping>> {
        Ok(self.read("maps")?.lines().filter_map(Mapping::parse).collect())
    }

    /// No counter shows a `send`, and only on such a socket does it wait to move all that it was given. The
    /// standard streams are left out: they get `write`, which is counted.
    pub fn has_blocking_socket(self) -> bool {
        let is_blocking = |descriptor: i32| {
            let details = self.read(&format!("fdinfo/{descriptor}")).map(Status);
            let flags = details.ok().and_then(|details| i32::from_str_radix(details.field("flags"), 8).ok());
            flags.is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
        };
        fs::read_dir(self.path("fd")).into_iter().flatten().flatten().any(|entry| {
            fs::read_link(entry.path()).is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
                && entry
                    .file_name()
                    .to_string_lossy()
                    .parse()
                    .is_ok_and(|number| number > libc::STDERR_FILENO && is_blocking(number))
        })
    }

    /// Where the program's first instruction is.
    pub fn entry_point(self) -> Option<u64> {
        let vector = fs::read(self.path("auxv")).ok()?;
        let words: Vec<_> = vector.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        words.as_chunks().0.iter().find_map(|[key, value]| (*key == libc::AT_ENTRY).then_some(*value))
    }
}

impl Status {
    pub fn field(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    pub fn numbers(&self, name: &str) -> impl Iterator<Item = u32> {
        self.field(name).split_whitespace().flat_map(str::parse)
    }

    /// In a hexadecimal mask.
    pub fn bits_set(&self, name: &str) -> u32 {
        self.field(name).chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum()
    }
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let ((start, end), access, offset) =
            (fields.next()?.split_once('-')?, fields.next()?, fields.next()?);
        let path = fields.nth(2).unwrap_or_default().trim_start();
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_code: access.contains('x'),
            is_writable: access.contains('w'),
            offset: hex(offset)?,
            // An upgrade replaces libraries under a running server.
            path: path.trim_end_matches(" (deleted)").to_owned(),
        })
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether its file is `stem`, followed by a version or `.so`.
    pub fn is_named(&self, stem: &str) -> bool {
        let rest = self.file_name().strip_prefix(stem).unwrap_or_default();
        rest.starts_with(".so")
            || rest
                .strip_prefix('-')
                .is_some_and(|version| version.starts_with(|first: char| first.is_ascii_digit()))
    }

    /// Before glibc 2.34, these were libraries of their own.
    pub fn is_libc(&self) -> bool {
        ["libc", "libpthread", "libdl"].into_iter().any(|stem| self.is_named(stem))
    }

    pub fn is_sanitizer(&self) -> bool {
        let runtimes =
            ["libasan.", "libtsan.", "liblsan.", "libclang_rt.asan", "libclang_rt.tsan", "vgpreload_"];
        runtimes.iter().any(|runtime| self.file_name().starts_with(runtime))
    }

    pub fn is_loader(&self) -> bool {
        self.is_named("ld") || self.is_named("ld-linux-x86-64")
    }
}

impl Memory {
    /// This takes the same permission as tracing the process.
    pub fn open(pid: Pid) -> io::Result<Self> {
        File::open(pid.path("mem")).map(Self)
    }

    pub fn bytes(&self, range: Range<u64>) -> Option<Vec<u8>> {
        const MAX_BYTES: u64 = 256 << 20;
        let mut bytes =
            vec![0; range.end.checked_sub(range.start).filter(|length| *length <= MAX_BYTES)? as usize];
        self.0.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.0.read_exact_at(&mut word, address).ok().map(|()| u64::from_ne_bytes(word))
    }
}
