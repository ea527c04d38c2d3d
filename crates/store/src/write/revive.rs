//! Brings back a file that was deleted while it was being written.

use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use vramtrace_format::Bytes;

use super::output::Output;
use super::rewrite::{Watched, rewrite};
use crate::outline::Outline;

/// Whoever deleted the file may have needed the space, so only its figures and its newest events are
/// restored.
const MAX_SIZE: Bytes = Bytes(16 << 20);

/// Does nothing unless the file has been deleted. `path` is the path that the user asked for.
pub fn revive(output: &mut Output, path: &Path, progress: &dyn Fn()) -> io::Result<()> {
    // The next write reports this error.
    let Ok(mut file) = output.file() else { return Ok(()) };
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.nlink() > 0 {
        return Ok(());
    }
    let mut new = Output::claim(path)?;
    let outline = (metadata.len() > MAX_SIZE.0)
        .then(|| Outline::read(Watched(file, progress)))
        .transpose()
        .map_err(io::Error::other)?;
    match outline.filter(|outline| outline.size_within(MAX_SIZE) < outline.size_within(Bytes(u64::MAX))) {
        Some(outline) => new = rewrite(&outline, file, MAX_SIZE, new.path(), progress)?,
        None => {
            file.rewind()?;
            io::copy(&mut Watched(file, progress), &mut new.file()?)?;
        }
    }
    *output = new;
    Ok(())
}
