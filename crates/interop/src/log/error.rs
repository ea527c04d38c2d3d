//! Why a log cannot be read, and what to do about it.

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(
        "the log has no header that names its columns, and line {line} does not tell them apart: {text:?}. Name them as you did for nvidia-smi, with - for one to leave out. A guess, for you to check: --columns {example}"
    )]
    NoHeader { line: u64, text: String, example: String },
    #[error(
        "no column of the header {header:?} is known to be a GPU's memory in use. Name the columns, with memory.used for one GPU's memory and - for one to leave out: --columns '{example}' (memory.used may be any column marked ?)"
    )]
    UnknownColumns { header: String, example: String },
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
    #[error("the log is cut off before its first reading")]
    CutBeforeReadings,
    #[error(
        "the column {name:?} may be the host's memory and not the GPU's, as {other:?} stands beside it. Name the columns, with memory.used for the GPU's and - for one to leave out. If it is the GPU's: --columns '{example}'"
    )]
    WhoseMemory { name: String, other: String, example: String },
    #[error(
        "the sizes have no unit, and those on line {line} may not be MiB. Give the unit, as in memory.used[MiB]. For {unit} it is: --columns '{example}'"
    )]
    WhichUnit { line: u64, unit: &'static str, example: String },
    #[error(
        "line {line} has the same GPU and time as an earlier one, and differs in column {column}. If that names the machine, give --columns '{example}'. If not, give each value of it a log of its own"
    )]
    WhichMachine { line: u64, column: usize, example: String },
    #[error(
        "from line {0} on, one GPU has different readings at one time, as if several machines wrote to the log. Add a hostname column, or give each machine a log of its own"
    )]
    UnnamedMachines(u64),
    #[error(
        "the readings take turns under the lines {0:?} and {1:?}, as if several machines wrote to the log. Give each machine a log of its own, or take those lines out if they are not machines"
    )]
    LabelledRounds(String, String),
    #[error(
        "the lines begin with {0:?}, {1:?} and the like, as srun -l and pdsh mark those of several machines. Give each machine a log of its own, as srun -o gpu-%N.log does"
    )]
    PrefixedLines(String, String),
    #[error(
        "line {0} gives the card a size that no card has: name the columns with --columns, with a unit if it is not MiB, as in memory.total[GiB]"
    )]
    ImpossibleCard(u64),
    #[error(
        "no column names the GPU, and {0} rows at a time have the same timestamp. Give --gpus {0} if they are different GPUs, and --gpus 1 if not"
    )]
    HowManyGpus(usize),
    #[error(
        "line {0} has a size larger than the card, or than any card: name the columns with --columns, with a unit if it is not MiB, as in memory.used[B]"
    )]
    ImpossibleSize(u64),
    #[error(
        "line {0} is of another card than the earlier rows that seem to be of the same GPU. Add a hostname column or give each machine a log of its own, and add the index column or --gpus"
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
