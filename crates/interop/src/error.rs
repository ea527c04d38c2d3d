//! Why another tool's file cannot be read.

use crate::{LogError, PickleError};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("not a vramtrace snapshot, a PyTorch memory snapshot or a log of nvidia-smi")]
    Foreign,
    #[error("this is {what}, and cannot be read as a recording or a log. {advice}")]
    Named { what: &'static str, advice: &'static str },
    #[error(transparent)]
    Pickle(#[from] PickleError),
    #[error("the pickle is not a PyTorch memory snapshot: {0}")]
    NotPyTorch(String),
    #[error("the snapshot has more than {limit} {what}, which is the limit")]
    TooMany { what: &'static str, limit: usize },
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
