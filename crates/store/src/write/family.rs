//! The names of the files that go with a recording at `run.vram`.
//!
//! | Name | Is |
//! |---|---|
//! | `run.vram.1` | An earlier run |
//! | `run.4711.vram` | A further process |
//! | `run.oom-1.vram` | An automatic snapshot |
//! | `run.vram.rolling` | The next version of `run.vram`, while it is being written |

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use vramtrace_format::Bytes;

use super::descriptor;
use super::obstacle::Obstacle;

const ROLLING: &str = ".rolling";
/// A larger number is probably a date, on a copy that somebody made.
const MAX_SET_ASIDE: u64 = 99_999;
const BLOCK_BYTES: u64 = 4096;

/// Why a snapshot was taken without being asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotReason {
    OutOfMemory,
    Threshold,
    Signal,
}

impl SnapshotReason {
    pub const ALL: [Self; 3] = [Self::OutOfMemory, Self::Threshold, Self::Signal];

    pub fn word(self) -> &'static str {
        match self {
            Self::OutOfMemory => "oom",
            Self::Threshold => "threshold",
            Self::Signal => "signal",
        }
    }
}

/// How a file is related to the recording, going by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kin {
    /// The recording itself, or that of the process with this ID.
    Run(Option<u64>),
    SetAside(u64),
    Snapshot(u64),
    Rolling,
}

pub struct Member {
    pub path: PathBuf,
    pub kin: Kin,
    pub metadata: Metadata,
}

/// The disk space that a file of this length takes.
pub fn in_blocks(length: Bytes) -> Bytes {
    Bytes(length.0.div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES))
}

/// The regular files that go with `path`, as far as they can be found.
pub fn members(path: &Path) -> Vec<Member> {
    try_members(path).unwrap_or_default()
}

pub fn try_members(path: &Path) -> io::Result<Vec<Member>> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let member = |entry: fs::DirEntry| {
        let kin = kin(path, entry.file_name().as_encoded_bytes())?;
        let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
        Some(Member { path: path.with_file_name(entry.file_name()), kin, metadata })
    };
    Ok(fs::read_dir(folder)?.flatten().filter_map(member).collect())
}

/// Renames an earlier recording at `path` to `path.1`, or the number after the highest, and returns
/// that name. A device or a pipe stays where it is.
pub fn set_aside(path: &Path) -> io::Result<Option<PathBuf>> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => return Ok(None),
        Ok(found) if found.len() == 0 => return fs::remove_file(path).map(|()| None),
        Ok(_) => {}
        Err(_) => return Ok(None),
    }
    let number = |member: Member| if let Kin::SetAside(number) = member.kin { number } else { 0 };
    let highest = members(path).into_iter().map(number).max().unwrap_or(0);
    let mut names =
        (highest + 1..=MAX_SET_ASIDE).chain(1..).map(|number| with_suffix(path, &format!(".{number}")));
    let free = names.find(|name| fs::symlink_metadata(name).is_err()).ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(path, &free).map(|()| Some(free))
}

/// As [`set_aside`], but a file that a running process records to stays where it is. A new recording
/// then takes a name of its own beside that file.
pub fn set_aside_unless_in_use(path: &Path) -> io::Result<Option<PathBuf>> {
    if is_in_use(path) { Ok(None) } else { set_aside(path) }
}

/// Whether a running process is recording to `path`. True if there is no descriptor to find out with.
pub fn is_in_use(path: &Path) -> bool {
    let cannot_tell = |error| Obstacle::of(&error) == Some(Obstacle::NoDescriptor);
    path.is_file() && File::open(path).map_or_else(cannot_tell, |file| descriptor::is_marked_in_use(&file))
}

/// Whether `name` is what a further process would call its file, beside the one at `path`.
pub fn is_sibling(path: &Path, name: &OsStr) -> bool {
    matches!(kin(path, name.as_encoded_bytes()), Some(Kin::Run(Some(_))))
}

/// Whether `name` is that of an automatic snapshot of the recording at `path`.
pub fn is_automatic_snapshot(path: &Path, name: &OsStr) -> bool {
    matches!(kin(path, name.as_encoded_bytes()), Some(Kin::Snapshot(_)))
}

pub fn rolling_name(path: &Path) -> PathBuf {
    with_suffix(path, ROLLING)
}

pub fn snapshot_name(path: &Path, reason: SnapshotReason, number: u64) -> PathBuf {
    let (prefix, suffix) = around_process_id(path);
    path.with_file_name(OsString::from_iter([prefix, format!("{}-{number}", reason.word()).into(), suffix]))
}

/// `run.vram` becomes `run.` and `.vram`.
pub fn around_process_id(path: &Path) -> (OsString, OsString) {
    let mut prefix = path.file_stem().unwrap_or_default().to_owned();
    prefix.push(".");
    let mut suffix = OsString::from(".");
    suffix.push(path.extension().unwrap_or("vram".as_ref()));
    (prefix, suffix)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}

fn kin(path: &Path, name: &[u8]) -> Option<Kin> {
    let number = |digits: &[u8]| {
        let digits = Some(digits).filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
        str::from_utf8(digits).ok()?.parse::<u32>().ok().map(u64::from)
    };
    let after_own_name = name.strip_prefix(path.file_name()?.as_encoded_bytes());
    if after_own_name.is_some_and(<[u8]>::is_empty) {
        return Some(Kin::Run(None));
    }
    if let Some(number) = after_own_name
        .and_then(|rest| number(rest.strip_prefix(b".")?))
        .filter(|number| *number <= MAX_SET_ASIDE)
    {
        return Some(Kin::SetAside(number));
    }
    if let Some(rolled) = name.strip_suffix(ROLLING.as_bytes()) {
        return kin(path, rolled).map(|_| Kin::Rolling);
    }
    let (prefix, suffix) = around_process_id(path);
    let middle = name.strip_prefix(prefix.as_encoded_bytes())?.strip_suffix(suffix.as_encoded_bytes())?;
    if middle.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') {
        return number(middle.split(|byte| *byte == b'-').next()?).map(|pid| Kin::Run(Some(pid)));
    }
    let numbered =
        SnapshotReason::ALL.into_iter().find_map(|reason| middle.strip_prefix(reason.word().as_bytes()))?;
    number(numbered.strip_prefix(b"-")?).map(Kin::Snapshot)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_names_belong_to_a_recording() {
        let kin_of = |name: &str| kin("logs/run.vram".as_ref(), name.as_bytes());
        assert_eq!(
            ["run.vram", "run.47-2.vram", "run.vram.12", "run.oom-3.vram", "run.vram.1.rolling"].map(kin_of),
            [Kin::Run(None), Kin::Run(Some(47)), Kin::SetAside(12), Kin::Snapshot(3), Kin::Rolling].map(Some)
        );
        for name in [
            "run.vram.bak",
            "run.vram.+1",
            "run.vram.20261224",
            "run.old.vram",
            "run..vram",
            "other.vram",
            "notes.rolling",
        ] {
            assert_eq!(kin_of(name), None, "{name}");
        }
    }
}
