//! Finds the files that belong to the build that ran.

use std::path::{Path, PathBuf};

use vramtrace_format::{BinaryIdentity, Module};

use crate::elf::{Detail, ElfFile};

pub const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// Why a module's addresses have no names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("it is not there")]
    Missing,
    #[error("the file there is not the build that ran")]
    Rebuilt,
    #[error("it has no build ID, and was replaced while the program ran")]
    Unidentified,
    #[error("its debug information cannot be read: {0}")]
    Unreadable(String),
}

/// The files of `module`'s build, in the order in which they were found.
pub fn matching_files(module: &Module, search_paths: &[PathBuf]) -> Result<Vec<ElfFile>, Unavailable> {
    let identity = module.identity.as_ref().ok_or(Unavailable::Unidentified)?;
    let recorded = Path::new(&module.path);
    let candidates = candidates(recorded, identity, search_paths);
    let mut files: Vec<_> = candidates
        .iter()
        .filter_map(|path| ElfFile::open(path))
        .filter(|file| file.has_identity(identity))
        .collect();
    if files.iter().all(|file| file.detail() < Detail::Lines) {
        let linked = files.iter().find_map(|file| follow_debug_link(file, search_paths));
        files.extend(linked);
    }
    match (files.is_empty(), recorded.exists()) {
        (false, _) => Ok(files),
        (true, true) => Err(Unavailable::Rebuilt),
        (true, false) => Err(Unavailable::Missing),
    }
}

fn candidates(recorded: &Path, identity: &BinaryIdentity, search_paths: &[PathBuf]) -> Vec<PathBuf> {
    let by_build_id = |dir: &Path| match identity {
        BinaryIdentity::BuildId(id) => {
            let (head, tail) = id.split_at_checked(2)?;
            Some(dir.join(format!(".build-id/{head}/{tail}.debug")))
        }
        BinaryIdentity::FileStamp { .. } => None,
    };
    let with_debug_twin = |binary: PathBuf| {
        let mut twin = binary.clone().into_os_string();
        twin.push(".debug");
        [binary, twin.into()]
    };
    let mut candidates = Vec::new();
    for path in search_paths {
        candidates.push(path.clone());
        candidates.extend(with_debug_twin(path.join(recorded.file_name().unwrap_or_default())));
        candidates.extend(by_build_id(path));
    }
    candidates.extend(with_debug_twin(recorded.to_owned()));
    candidates.extend(by_build_id(Path::new(SYSTEM_DEBUG_DIR)));
    candidates
}

fn follow_debug_link(binary: &ElfFile, search_paths: &[PathBuf]) -> Option<ElfFile> {
    let (name, checksum) = binary.debug_link()?;
    let beside = binary.path.parent()?;
    let system = Path::new(SYSTEM_DEBUG_DIR).join(beside.strip_prefix("/").unwrap_or(beside));
    [beside.to_owned(), beside.join(".debug"), system]
        .iter()
        .chain(search_paths)
        .map(|dir| dir.join(&name))
        .chain(search_paths.iter().cloned())
        .filter_map(|path| ElfFile::open(&path))
        .find(|file| file.checksum() == checksum)
}
