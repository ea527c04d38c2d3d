//! Why a file cannot be read.

use vramtrace_format::OpenError;
use vramtrace_interop::ImportError;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "this is a zip archive: unpack it, or if torch.save wrote it, use torch.cuda.memory._dump_snapshot instead"
    )]
    Zip,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("standard input is a terminal: pipe a file into it, or name the file")]
    Terminal,
    #[error("cannot keep a temporary copy of this pipe, which has to be read twice: {0}")]
    Spool(std::io::Error),
    #[error(transparent)]
    Snapshot(#[from] OpenError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
