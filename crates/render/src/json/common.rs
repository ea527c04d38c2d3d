//! The objects that several commands print.

use serde::Serialize;
use vramtrace_analysis as analysis;
use vramtrace_format::{Bytes, Clock, Holding};
use vramtrace_text::words;

use super::codes::Code;

pub const SCHEMA: u32 = 1;

/// Indented, and safe to print to a terminal.
pub fn pretty(document: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(document).map(|json| words::inert_json(json) + "\n")
}

/// A time or a rate, which is unknown where the clock counts events or samples.
pub fn timed(clock: Clock, seconds: impl Into<Option<f64>>) -> Option<f64> {
    seconds.into().filter(|_| clock.is_time())
}

pub fn each<'a, T, U>(items: &'a [T], convert: impl FnMut(&'a T) -> U) -> Vec<U> {
    items.iter().map(convert).collect()
}

#[derive(Serialize)]
pub struct Site<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    function: Option<&'a str>,
    source_text: Option<&'a str>,
    full_path: Option<&'a str>,
    address: Option<&'a str>,
    is_own: bool,
}

impl<'a> Site<'a> {
    pub fn new(of: &'a analysis::Site) -> Self {
        Self {
            file: of.file.as_deref(),
            line: of.line,
            function: of.function.as_deref(),
            source_text: of.source_text.as_deref(),
            full_path: of.full_path.as_deref(),
            address: of.address.as_deref(),
            is_own: of.is_own,
        }
    }
}

#[derive(Serialize)]
pub struct Blocks {
    bytes: Bytes,
    count: u64,
}

impl Blocks {
    pub fn new(of: Holding) -> Self {
        Self { bytes: of.bytes, count: of.count }
    }
}

#[derive(Serialize)]
pub struct Tag<'a> {
    key: &'a str,
    value: &'a str,
}

impl<'a> Tag<'a> {
    pub fn new(of: &'a vramtrace_format::Tag) -> Self {
        Self { key: &of.key, value: &of.value }
    }
}

#[derive(Serialize)]
pub struct TagShare<'a> {
    #[serde(flatten)]
    tag: Tag<'a>,
    #[serde(flatten)]
    blocks: Blocks,
}

impl<'a> TagShare<'a> {
    pub fn new(of: &'a analysis::TagShare) -> Self {
        Self { tag: Tag::new(&of.tag), blocks: Blocks::new(of.holding) }
    }
}

#[derive(Serialize)]
pub struct Share<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    bytes: Option<Bytes>,
    count: u64,
    via: Vec<Via<'a>>,
}

impl<'a> Share<'a> {
    pub fn new(of: &'a analysis::SiteShare, is_size_known: bool) -> Self {
        Self {
            site: Site::new(&of.site),
            bytes: is_size_known.then_some(of.holding.bytes),
            count: of.holding.count,
            via: each(&of.via, |via| Via::new(via, is_size_known)),
        }
    }
}

/// For a heap whose blocks all have a size.
pub fn shares(shares: &[analysis::SiteShare]) -> Vec<Share<'_>> {
    each(shares, |share| Share::new(share, true))
}

#[derive(Serialize)]
pub struct Via<'a> {
    steps: &'a [String],
    bytes: Option<Bytes>,
    count: u64,
}

impl<'a> Via<'a> {
    pub fn new(of: &'a analysis::Via, is_size_known: bool) -> Self {
        Self { steps: &of.steps, bytes: is_size_known.then_some(of.holding.bytes), count: of.holding.count }
    }
}

#[derive(Serialize)]
pub struct Failure<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    call: &'static str,
    error: String,
    error_code: u32,
    count: u64,
    first_seconds: Option<f64>,
    thread: Option<&'a str>,
    first_bytes: Option<Bytes>,
    largest_bytes: Option<Bytes>,
    total_bytes: Option<Bytes>,
    steps: &'a [String],
}

impl<'a> Failure<'a> {
    pub fn new(of: &'a analysis::FailedCalls, clock: Clock) -> Self {
        Self {
            site: Site::new(&of.site),
            call: of.call,
            error: of.error.to_string(),
            error_code: of.error.0.0,
            count: of.count,
            first_seconds: timed(clock, of.first_seconds),
            thread: of.thread.as_deref(),
            first_bytes: of.first_bytes,
            largest_bytes: of.largest_bytes,
            total_bytes: of.total_bytes,
            steps: &of.steps,
        }
    }
}

#[derive(Serialize)]
pub struct Ledger {
    seconds: Option<f64>,
    nvml_bytes: Option<Bytes>,
    free_bytes: Option<Bytes>,
    process_bytes: Option<Bytes>,
    process_basis: &'static str,
    managed_bytes: Bytes,
    lines: Vec<LedgerLine>,
}

impl Ledger {
    pub fn new(of: &analysis::Ledger, clock: Clock) -> Self {
        // The lines that every ledger has keep their positions.
        let mut lines = of.lines.clone();
        lines.sort_by_key(|line| {
            matches!(line.name, analysis::Entry::Code | analysis::Entry::Managed | analysis::Entry::Earlier)
        });
        Self {
            seconds: timed(clock, of.seconds),
            nvml_bytes: of.nvml_bytes,
            free_bytes: of.free_bytes,
            process_bytes: of.process_bytes,
            process_basis: of.process_basis.code(),
            managed_bytes: of.managed_bytes,
            lines: each(&lines, LedgerLine::new),
        }
    }
}

#[derive(Serialize)]
struct LedgerLine {
    name: &'static str,
    bytes: Option<i64>,
    basis: &'static str,
}

impl LedgerLine {
    fn new(of: &analysis::LedgerLine) -> Self {
        Self { name: of.name.code(), bytes: of.bytes, basis: of.basis.code() }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Flaw<'a> {
    CutShort,
    Damaged { bytes: Bytes },
    EventsBridged { count: u64 },
    EventsAfterGapIgnored,
    SecondRecordingIgnored,
    StartedLate,
    Joined,
    Unhooked { function: &'a str },
    Unserved { function: &'a str },
    UnmatchedFrees { count: u64 },
    UnmatchedAllocations { count: u64 },
    StartsMidRun { count: u64, bytes: Bytes },
    NoTrace,
    TraceDisagrees { count: u64 },
    UnreadLines { count: u64, first: u64 },
    ExportedIncomplete,
    BlocksLeftOut { count: u64 },
    StacksLeftOut,
    HistoryCoarsened,
}

impl<'a> Flaw<'a> {
    pub fn all_of(report: &'a analysis::Report) -> Vec<Self> {
        use analysis::Flaw as Found;
        each(&report.flaws, |flaw| match *flaw {
            Found::CutShort => Self::CutShort,
            Found::Damaged { bytes } => Self::Damaged { bytes },
            Found::EventsBridged { count } => Self::EventsBridged { count },
            Found::EventsAfterGapIgnored => Self::EventsAfterGapIgnored,
            Found::SecondRecordingIgnored => Self::SecondRecordingIgnored,
            Found::Joined => Self::Joined,
            Found::StartedLate => Self::StartedLate,
            Found::Unhooked { ref function } => Self::Unhooked { function },
            Found::Unserved { ref function } => Self::Unserved { function },
            Found::UnmatchedFrees { count } => Self::UnmatchedFrees { count },
            Found::UnmatchedAllocations { count } => Self::UnmatchedAllocations { count },
            Found::StartsMidRun { count, bytes } => Self::StartsMidRun { count, bytes },
            Found::NoTrace => Self::NoTrace,
            Found::TraceDisagrees { count } => Self::TraceDisagrees { count },
            Found::UnreadLines { count, first } => Self::UnreadLines { count, first },
            Found::ExportedIncomplete => Self::ExportedIncomplete,
            Found::BlocksLeftOut { count } => Self::BlocksLeftOut { count },
            Found::StacksLeftOut => Self::StacksLeftOut,
            Found::HistoryCoarsened => Self::HistoryCoarsened,
        })
    }
}
