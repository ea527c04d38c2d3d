//! Writes snapshots: finished copies of a recording that goes on.

use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use vramtrace_format::Bytes;

use super::cap::Cap;
use super::earlier;
use super::family::{self, Kin, Member, SnapshotReason, in_blocks};
use super::output::{Output, follow_links};
use crate::outline::Outline;

/// A snapshot is meant to be passed around, so it has only the newest events of a long recording.
const MAX_SNAPSHOT_SIZE: Bytes = Bytes(64 << 20);
const MAX_AUTOMATIC_SNAPSHOTS: usize = 8;

trait Recorded: Read + Seek {}

impl<T: Read + Seek> Recorded for T {}

/// What a snapshot is made from.
pub struct SnapshotContents {
    recorded: Box<dyn Recorded>,
    outline: Outline,
    /// The encoded end mark.
    end: Vec<u8>,
}

impl SnapshotContents {
    /// `None` unless `path` holds the recording that began at `started_unix_ns`.
    pub fn of_file(path: &Path, started_unix_ns: u64, end: Vec<u8>) -> Option<Self> {
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let outline = Outline::read(&file).ok()?;
        (outline.process().started_unix_ns == started_unix_ns).then(|| Self {
            recorded: Box::new(file),
            outline,
            end,
        })
    }

    pub fn of_bytes(recorded: Vec<u8>, end: Vec<u8>) -> io::Result<Self> {
        let outline = Outline::read(Cursor::new(&recorded)).map_err(io::Error::other)?;
        Ok(Self { recorded: Box::new(Cursor::new(recorded)), outline, end })
    }

    fn write(mut self, path: &Path, limit: Bytes) -> io::Result<()> {
        let mut output = Output::create(path)?;
        let mut out = BufWriter::with_capacity(1 << 18, output.file()?);
        let written = self.outline.copy(&mut self.recorded, limit, &mut out);
        let written = written.and_then(|()| out.write_all(&self.end)).and_then(|()| out.flush());
        written.inspect_err(|_| _ = fs::remove_file(path))
    }
}

/// Writes a snapshot that the program asked for, and returns its absolute path.
pub fn write_requested_snapshot(mut contents: SnapshotContents, path: &Path) -> io::Result<PathBuf> {
    let path = follow_links(&std::path::absolute(path)?);
    if family::is_in_use(&path) {
        return Err(io::Error::new(
            ErrorKind::ResourceBusy,
            "a recording or another snapshot is being written there",
        ));
    }
    family::set_aside(&path)?;
    contents.outline.lift_cap();
    contents.write(&path, MAX_SNAPSHOT_SIZE).map(|()| path)
}

/// Writes a snapshot beside `recording`, after deleting older ones to make room. The snapshots in
/// `firsts` are deleted last.
pub fn write_automatic_snapshot(
    contents: SnapshotContents,
    recording: &Path,
    reason: SnapshotReason,
    cap: Option<Cap>,
    firsts: &[PathBuf],
) -> io::Result<PathBuf> {
    let room = cap.map_or(Bytes(u64::MAX), Cap::for_snapshots);
    let limit = Bytes(room.0 / 5).min(MAX_SNAPSHOT_SIZE);
    let number = |member: &Member| if let Kin::Snapshot(number) = member.kin { number } else { 0 };
    let mut others = family::members(recording);
    let next_number = others.iter().map(number).max().unwrap_or(0) + 1;
    others.retain(|member| {
        number(member) > 0 && earlier::capped_process(&member.path).is_some() == cap.is_some()
    });
    others.sort_by_key(|member| (firsts.contains(&member.path), number(member)));

    let size = |member: &Member| in_blocks(Bytes(member.metadata.len()));
    // An eighth is left for the names that are added afterwards.
    let mut used =
        in_blocks(contents.outline.size_within(limit)) + Bytes(room.0 / 8) + others.iter().map(size).sum();
    for (index, member) in others.iter().enumerate() {
        if used <= room && others.len() - index < MAX_AUTOMATIC_SNAPSHOTS {
            break;
        }
        let _ = fs::remove_file(&member.path);
        used -= size(member);
    }
    let mut names = (next_number..).map(|number| family::snapshot_name(recording, reason, number));
    let path = names.find(|name| fs::symlink_metadata(name).is_err()).ok_or(ErrorKind::AlreadyExists)?;
    contents.write(&path, limit).map(|()| path)
}
