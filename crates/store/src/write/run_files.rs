//! The files of one run, seen from outside the recorded processes: each process that uses CUDA creates
//! its own, at a time of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::family::{is_automatic_snapshot, is_sibling, set_aside_unless_in_use};
use super::output::follow_links;

pub struct RunFiles {
    /// Spelled as the user spelled it, as are all paths that are handed out.
    path: PathBuf,
    absolute_path: PathBuf,
    /// Where the file that was at `path` has gone.
    set_aside: Option<PathBuf>,
    /// The names that are in `found`, or that belong to an earlier run.
    known: BTreeSet<OsString>,
    /// Each file of this run, with its length when it was last read.
    found: Vec<(PathBuf, u64)>,
}

/// What became of the file that was at the path before the run.
#[derive(Debug, PartialEq, Eq)]
pub enum EarlierFile {
    PutBack,
    MovedTo(PathBuf),
}

impl RunFiles {
    /// Sets an earlier recording aside. Fails now, before the program runs, if `path` could not be
    /// written later.
    pub fn prepare(path: &Path) -> io::Result<Self> {
        let path = follow_links(path);
        let absolute_path = std::path::absolute(&path)?;
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(ErrorKind::IsADirectory.into());
        }
        let set_aside = set_aside_unless_in_use(&path)?;
        if !path.exists() {
            match fs::File::create_new(&path) {
                Ok(_) => fs::remove_file(&path)?,
                // The recorder reports a disk that is still full when the first write comes.
                Err(error) if error.kind() == ErrorKind::StorageFull => {}
                Err(error) => return Err(error),
            }
        }
        let mut files = Self { path, absolute_path, set_aside, known: BTreeSet::new(), found: Vec::new() };
        files.known = files.names_beside();
        files.known.extend(files.path.file_name().filter(|_| files.path.is_file()).map(OsString::from));
        Ok(files)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn absolute_path(&self) -> &Path {
        &self.absolute_path
    }

    /// Looks for the file at the path itself, which is quick.
    pub fn find_first(&mut self) {
        self.add(self.path.file_name().filter(|_| self.path.exists()).map(OsString::from));
    }

    /// Also looks for the files of further processes and for snapshots, which lists the folder.
    pub fn find_all(&mut self) {
        self.find_first();
        // The other files appear only after the first.
        if self.path.exists() || !self.found.is_empty() {
            self.add(self.names_beside());
        }
    }

    /// Calls `read` for each file whose length has changed since `read` last returned true for it.
    pub fn read_changed(&mut self, mut read: impl FnMut(&Path) -> bool) {
        for (path, read_length) in &mut self.found {
            let length = fs::metadata(&path).map_or(0, |metadata| metadata.len());
            if length != *read_length && read(path) {
                *read_length = length;
            }
        }
    }

    /// Puts the earlier file back if this run recorded nothing and cannot do so any more.
    pub fn settle_earlier_file(&mut self, may_record_later: bool) -> Option<EarlierFile> {
        let earlier = self.set_aside.take()?;
        let is_back = self.found.is_empty() && !may_record_later && fs::rename(&earlier, &self.path).is_ok();
        Some(if is_back { EarlierFile::PutBack } else { EarlierFile::MovedTo(earlier) })
    }

    /// The recordings that still exist, without the automatic snapshots. If all have been deleted, this
    /// is the path of the first, so that the loss can be reported.
    pub fn recordings(&self) -> Vec<PathBuf> {
        let paths = || self.found.iter().map(|(path, _)| path.clone());
        let is_snapshot =
            |path: &Path| is_automatic_snapshot(&self.path, path.file_name().unwrap_or_default());
        let remaining: Vec<_> = paths().filter(|path| path.exists() && !is_snapshot(path)).collect();
        if remaining.is_empty() { paths().take(1).collect() } else { remaining }
    }

    fn add(&mut self, names: impl IntoIterator<Item = OsString>) {
        for name in names {
            let path = self.path.with_file_name(&name);
            if self.known.insert(name) {
                self.found.push((path, 0));
            }
        }
    }

    fn names_beside(&self) -> BTreeSet<OsString> {
        let entries =
            self.absolute_path.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        names.filter(|name| is_sibling(&self.path, name) || is_automatic_snapshot(&self.path, name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::output::Output;
    use super::*;

    #[test]
    fn an_earlier_file_is_put_back_only_if_nothing_was_recorded() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.vram");
        fs::write(&path, "earlier").unwrap();
        let mut files = RunFiles::prepare(&path).unwrap();
        files.find_all();
        assert_eq!(files.settle_earlier_file(false), Some(EarlierFile::PutBack));
        assert_eq!(fs::read(&path).unwrap(), b"earlier");

        let mut files = RunFiles::prepare(&path).unwrap();
        fs::write(&path, "later").unwrap();
        files.find_all();
        let moved = folder.path().join("run.vram.1");
        assert_eq!(files.settle_earlier_file(false), Some(EarlierFile::MovedTo(moved)));
    }

    #[test]
    fn a_file_in_use_stays_and_belongs_to_another_run() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut running) = Output::begin(&folder.path().join("run.vram")).unwrap();
        running.append(b"running").unwrap();

        let mut files = RunFiles::prepare(&path).unwrap();
        let (_, second) = Output::begin(&path).unwrap();
        fs::write(folder.path().join("run.oom-1.vram"), "snapshot").unwrap();
        files.find_all();
        assert_eq!(
            (files.recordings(), files.settle_earlier_file(false)),
            (vec![second.path().to_owned()], None)
        );
        assert_eq!(fs::read(&path).unwrap(), b"running");
    }
}
