//! Why there is no estimate.

use std::path::{Path, PathBuf};
use vramtrace_text::words::excerpt;

use crate::families;

const WAY_OUT: &str = "Give its weight files instead (the model's folder, a .safetensors or a .gguf file): \
    their headers give the weights of any architecture";

/// A problem, and the file that has it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is neither a file nor a folder")]
    NotAFile,
    #[error("it is empty")]
    Empty,
    #[error("it is over {limit_mib} MiB, too large for {what}")]
    TooLarge { what: &'static str, limit_mib: u64 },
    #[error("it is not text, safetensors or GGUF")]
    NotText,
    #[error("it is a Git LFS pointer, and not the file itself: fetch that, or give config.json")]
    LfsPointer,
    #[error("it is not valid {language}: {cause}")]
    Syntax { language: &'static str, cause: String },
    #[error("the key {0} is missing")]
    MissingKey(String),
    #[error("{key} is {found}, but must be {expected}")]
    BadValue { key: String, found: String, expected: String },
    #[error("the architecture {0:?} is not known. {WAY_OUT}. `vramtrace plan` predicts the peak of any model from a recording. Known: {known}", known = families::names())]
    UnknownArchitecture(String),
    #[error("the quantisation {0:?} is not known. Name one with --quant. Or: {WAY_OUT}")]
    UnknownQuantisation(String),
    #[error("its dimensions make {0} parameters, which is absurd")]
    AbsurdModel(String),
    #[error("that batch and length need more than an exbibyte, which is absurd")]
    AbsurdWorkload,
    #[error("its {heads} attention heads cannot be split over {gpus} GPUs")]
    UnevenSplit { heads: u128, gpus: u128 },
    #[error("{0}")]
    CannotConvert(&'static str),
    #[error("its header is wrong: {0}")]
    BadHeader(String),
    #[error(
        "its header claims {claimed} bytes of weights and it holds {found}: it is cut short, or the header lies"
    )]
    CutShort { claimed: u128, found: u128 },
    #[error("it has no config.json, .safetensors or .gguf file")]
    NoModel,
    #[error("it holds several sets of weights, so name one: {0}")]
    SeveralModels(String),
}

impl Problem {
    pub fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }

    pub(crate) fn bad_value(key: &str, found: impl ToString, expected: impl Into<String>) -> Self {
        Self::BadValue { key: excerpt(key), found: excerpt(&found.to_string()), expected: expected.into() }
    }
}
