//! Keeps the files of earlier runs within their share of the cap. Only files that were themselves
//! recorded under a cap are counted or touched.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use vramtrace_format::{Bytes, Chunk, Item, Process, Reader};

use super::cap::Cap;
use super::family::{self, Kin, Member, in_blocks};
use super::rewrite::{Watched, rewrite};
use crate::outline::Outline;

struct Run {
    path: PathBuf,
    size: Bytes,
    started: Duration,
    lasted: Duration,
}

/// Trims and deletes earlier runs as needed, and returns how many other processes are recording beside
/// `path`. `own` is the device and inode of this process's file. `None` if the folder cannot be listed.
pub fn tidy(path: &Path, own: (u64, u64), cap: Cap, progress: &dyn Fn()) -> Option<u64> {
    let (mut running, mut ended) = (0, Vec::new());
    let is_other = |member: &Member| (member.metadata.dev(), member.metadata.ino()) != own;
    for member in family::try_members(path).ok()?.into_iter().filter(is_other) {
        match (member.kin, family::is_in_use(&member.path)) {
            (Kin::Rolling, false) => _ = fs::remove_file(&member.path),
            (Kin::Run(_) | Kin::SetAside(_), true) => running += 1,
            // If this run takes no snapshots, the cap has no share for them, so old ones count as runs.
            (Kin::Snapshot(_), false) if !cap.has_automatic_snapshots => ended.extend(capped_run(member)),
            (Kin::Run(_) | Kin::SetAside(_), false) => ended.extend(capped_run(member)),
            (Kin::Rolling | Kin::Snapshot(_), _) => {}
        }
    }
    if ended.iter().map(|run| run.size).sum::<Bytes>() > cap.for_earlier_runs() {
        shrink(ended, cap.for_earlier_runs(), progress);
    }
    Some(running)
}

/// The process that the file describes, if the file was recorded under a cap.
pub fn capped_process(path: &Path) -> Option<Process> {
    match Reader::new(File::open(path).ok()?).ok()?.next()?.ok()? {
        Item::Chunk(_, Chunk::Process(process)) if process.max_size.is_some() => Some(process),
        _ => None,
    }
}

fn capped_run(Member { path, metadata, kin }: Member) -> Option<Run> {
    // If the number in the name is not the process's ID, the file is a copy that somebody made.
    let process = capped_process(&path)
        .filter(|process| !matches!(kin, Kin::Run(Some(id)) if id != u64::from(process.pid)))?;
    let started = Duration::from_nanos(process.started_unix_ns);
    let lasted = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.saturating_sub(started);
    Some(Run { path, size: in_blocks(Bytes(metadata.len())), started, lasted })
}

/// Every run loses its events before any run is deleted.
fn shrink(mut runs: Vec<Run>, mut room: Bytes, progress: &dyn Fn()) {
    runs.sort_by_key(|run| Reverse((run.started, run.lasted)));
    // The longest run is kept next after the newest, so that a loop of crashes and restarts does not
    // push out the run that crashed first.
    if let Some(longest) = (1..runs.len()).max_by_key(|index| runs[*index].lasted) {
        runs[1..=longest].rotate_right(1);
    }
    let outline = |run: &Run| {
        let file = File::open(&run.path).ok()?;
        Some((Outline::read(Watched(&file, progress)).ok()?, file))
    };
    let mut kept = Vec::new();
    for run in runs {
        let Some((outline, _)) = outline(&run) else { continue };
        let least = in_blocks(outline.size_within(Bytes(0))).min(run.size);
        if least <= room || kept.is_empty() {
            room -= least;
            kept.push((run, least));
        } else {
            let _ = fs::remove_file(&run.path);
        }
    }
    for (run, limit) in &mut kept {
        let extra = (run.size - *limit).min(room - in_blocks(Bytes(1)));
        (*limit, room) = (*limit + extra, room - extra);
    }
    // The newest run is rewritten last, when the others have made room for its copy.
    for (run, limit) in kept.iter().rev().filter(|(run, limit)| run.size > *limit) {
        if let Some((outline, file)) = outline(run) {
            // If it fails, the next survey tries again.
            let _ = rewrite(&outline, &file, *limit, &run.path, progress);
        }
    }
}
