//! Appends to a recording that another process may be appending to.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use vramtrace_format::{Chunk, Definitions, Encoder, Source};

const LOCK_ATTEMPTS: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(1);

/// Adds whole chunks to `file`, which must be open in append mode. If the write fails, the part
/// that was written is taken back, so that it can be tried again.
pub fn append(mut file: &File, chunks: &[u8]) -> io::Result<()> {
    // Append mode keeps two writers apart on a local disk, and the lock does so on NFS. A
    // stopped process may hold the lock for ever, so the write goes ahead without it.
    let locked = lock_briefly(file);
    let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let written = file.write_all(chunks);
    if locked {
        if let (Err(_), Some(length)) = (&written, length) {
            // Should this fail too, readers step over the torn chunk.
            let _ = file.set_len(length);
        }
        let _ = file.unlock();
    }
    written
}

/// Adds facts that the recorded process could not know, such as its exit code.
pub fn append_definitions(path: &Path, source: Source, definitions: Definitions) -> io::Result<()> {
    let mut chunk = Vec::new();
    Encoder::default()
        .encode(source, &Chunk::Definitions(definitions), &mut chunk)
        .map_err(io::Error::other)?;
    append(&File::options().append(true).open(path)?, &chunk)
}

fn lock_briefly(file: &File) -> bool {
    for _ in 0..LOCK_ATTEMPTS {
        match file.try_lock() {
            Ok(()) => return true,
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            Err(TryLockError::Error(_)) => break,
        }
    }
    false
}
