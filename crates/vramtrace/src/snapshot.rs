//! A snapshot on demand.

use std::io;
use std::path::{Path, PathBuf};

use vramtrace_recorder::linked;

use crate::errors::Unavailable;

/// Writes a complete recording of the run so far to `path`, while the recording goes on.
///
/// The snapshot has every figure, and the newest events up to 64 MiB. A file already at `path` is
/// renamed to `path.1`. The snapshot does not count towards the size cap, and is never deleted to meet
/// it. Only the calling thread waits for the disk.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let weights = stream.alloc_zeros::<u8>(1000)?;
/// vramtrace::snapshot("after-load.vram")?;
/// # assert!(std::fs::metadata("after-load.vram")?.len() > 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If nothing is recording, or the file cannot be written.
pub fn snapshot(path: impl AsRef<Path>) -> Result<(), SnapshotError> {
    let path = path.as_ref();
    let written = linked::snapshot(path).map_err(Unavailable::new)?;
    written.map_err(|cause| SnapshotError::CannotWrite { path: path.to_owned(), cause })
}

/// Why [`snapshot`] wrote nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// There is nothing to write.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The file cannot be written.
    #[error("cannot write the snapshot {path:?}: {cause}")]
    #[non_exhaustive]
    CannotWrite {
        /// The path that was asked for.
        path: PathBuf,
        /// The reason.
        cause: io::Error,
    },
}
