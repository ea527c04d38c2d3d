//! Logs of `nvidia-smi` and of `vramtrace monitor`, as people save them.

mod cells;
mod columns;
mod lines;
mod rows;
mod samples;
mod stamps;
mod table;
mod turns;

use std::io::Read;

use vramtrace_format::{Item, Nanos};

pub use columns::Column;
pub use stamps::utc_offset_minutes;

use crate::ImportError;

/// What a log may not say of itself.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// They take the place of any header.
    pub columns: Vec<Column>,
    /// It takes the place of any timestamps.
    pub interval: Option<Nanos>,
    /// How many GPUs take turns, in a log that does not name them.
    pub gpus: Option<u32>,
    /// How far its local times are ahead of UTC.
    pub utc_offset_minutes: Option<i32>,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(
        "the log has no header that names its columns, and line {line} does not tell them apart: {text:?}. Name them as you did for nvidia-smi, with - for one to leave out. A guess, for you to check: --columns {example}"
    )]
    NoHeader { line: u64, text: String, example: String },
    #[error("--columns names {named} columns, and line {line} has {found}: {text:?}")]
    ColumnCount { named: usize, found: usize, line: u64, text: String },
    #[error("two columns are {0}: name the columns with --columns, with - for one to leave out")]
    Twice(&'static str),
    #[error("no column is memory, utilisation, temperature or power: name the columns with --columns")]
    NoFigures,
    #[error(
        "line {line} has {text:?} where {what} should be. If the columns are others, name them with --columns"
    )]
    BadCell { line: u64, text: String, what: &'static str },
    #[error("the log has no readings")]
    Empty,
    #[error(
        "no column names the GPU, and {0} rows at a time have the same timestamp. Give --gpus {0} if they are different GPUs, and --gpus 1 if not"
    )]
    HowManyGpus(usize),
    #[error(
        "line {0} has a size larger than the card, or than any card: name the columns with --columns, with a unit if it is not MiB, as in memory.used[B]"
    )]
    ImpossibleSize(u64),
    #[error(
        "line {0} is of another card than the earlier rows that seem to be of the same GPU. Give each machine a log of its own, and add the index column or --gpus"
    )]
    MixedGpus(u64),
    #[error("--gpus cannot share out a list of processes: add gpu_uuid to the query")]
    TurnsOfProcesses,
    #[error("the rows are not in the order of time, as line {0} shows: sort them")]
    OutOfOrder(u64),
    #[error("line {0} is over 1 MiB long, which is the limit")]
    LongLine(u64),
    #[error("line {line} takes the log over the limit of {limit} {what}")]
    TooMany { line: u64, what: &'static str, limit: usize },
}

pub fn read<R: Read>(
    input: R,
    options: &LogOptions,
) -> Result<impl Iterator<Item = Result<Item, ImportError>> + use<R>, ImportError> {
    samples::items(table::Table::new(lines::Lines::new(input)?, options.columns.clone()), options.clone())
}
