//! Appends to a snapshot that another process may be appending to.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::time::Duration;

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
