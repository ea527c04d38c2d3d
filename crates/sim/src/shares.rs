//! The blocks that a machine's processes share. A block stays on its card for as long as any process has it
//! open, even after its owner has freed it or died.
//!
//! Each process lists its exports and imports in a file, which it keeps locked for as long as it lives.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const EXTENSION: &str = "shares";

/// Names one allocation on the machine, whatever becomes of its address.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(C)]
pub struct SharedBlock {
    pub owner: u64,
    pub number: u64,
    pub card: u64,
    /// What it takes from the card.
    pub bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Shares {
    /// Those that are not freed yet.
    pub exports: BTreeSet<SharedBlock>,
    pub imports: BTreeSet<SharedBlock>,
}

/// This process's list. The caller must have its turn on the machine.
#[derive(Default)]
pub struct ShareList {
    pub own: Shares,
    file: Option<(PathBuf, File)>,
}

impl ShareList {
    pub fn publish(&mut self, folder: &Path) -> io::Result<()> {
        let (_, file) = match &mut self.file {
            Some(file) => file,
            none => none.insert(create(folder)?),
        };
        let json = serde_json::to_vec(&self.own)?;
        file.write_all_at(&json, 0).and_then(|()| file.set_len(json.len() as u64))
    }

    /// The bytes on a card that only imports keep there. `files` is what the machine's folder holds.
    pub fn stranded(&self, card: usize, files: &[PathBuf]) -> u64 {
        let own_path = self.file.as_ref().map(|(path, _)| path);
        let is_list =
            |path: &&PathBuf| path.extension().is_some_and(|own| own == EXTENSION) && Some(*path) != own_path;
        let others: Vec<_> = files.iter().filter(is_list).filter_map(|path| read(path)).collect();
        let all = || others.iter().chain([&self.own]);
        let imports = all().flat_map(|shares| &shares.imports).filter(|block| block.card == card as u64);
        let stranded = imports.filter(|block| !all().any(|shares| shares.exports.contains(block)));
        BTreeSet::from_iter(stranded).iter().map(|block| block.bytes).fold(0, u64::saturating_add)
    }
}

fn create(folder: &Path) -> io::Result<(PathBuf, File)> {
    for attempt in 0.. {
        let path = folder.join(format!("{}-{attempt}.{EXTENSION}", std::process::id()));
        match File::create_new(&path) {
            Ok(file) => return file.lock().map(|()| (path, file)),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// `None` for a dead process's list.
fn read(path: &Path) -> Option<Shares> {
    if !matches!(File::open(path).ok()?.try_lock(), Err(TryLockError::WouldBlock)) {
        let _ = fs::remove_file(path);
        return None;
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
