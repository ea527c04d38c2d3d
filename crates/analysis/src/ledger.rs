//! Everything on a card at one reading, line by line, adding up to NVML's figure.

use vramtrace_format::{Bytes, ProcessMemory, Reading};

#[derive(Clone, Debug, PartialEq)]
pub struct Ledger {
    /// When the reading was taken. Every line is as of then.
    pub seconds: f64,
    /// What NVML says is taken on the card, which is its total less what is free.
    pub nvml_bytes: Option<Bytes>,
    pub free_bytes: Option<Bytes>,
    pub process_bytes: Option<Bytes>,
    pub process_basis: Basis,
    pub process_figure: ProcessFigure,
    /// What those two lines have together, where they cannot be told apart.
    pub contexts_and_others: Option<Bytes>,
    /// Live managed memory. The line for it has only the part that is on the card, which gives way to any
    /// other allocation.
    pub managed_bytes: Bytes,
    /// `Code`, `Managed` and `Earlier` are there only for a process that has some.
    pub lines: Vec<LedgerLine>,
}

/// Where the process's share of the card comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessFigure {
    Listed,
    /// The latest listing, and what the card has gained since.
    SinceListing,
    /// NVML has no figure for the process, so it is what the card has gained since the process came.
    SinceStart,
    /// The same, but the process had a context before the card was first read.
    WithoutContexts,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LedgerLine {
    pub name: Entry,
    /// Only `Unexplained` can be negative.
    pub bytes: Option<i64>,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// What is left of all that the process had when the recording joined it, its contexts included.
    Earlier,
    LiveAllocations,
    Rounding,
    PoolIdle,
    GraphMemory,
    Contexts,
    Code,
    Managed,
    DriverReserved,
    OtherProcesses,
    Unexplained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Measured,
    Inferred,
    /// What is left when the other lines are taken from the total.
    Remainder,
    Unknown,
}

impl Ledger {
    pub fn new(reading: &Reading) -> Self {
        let Reading { sample, backing, process, contexts, code, managed_on_card, .. } = *reading;
        let signed = |bytes: Bytes| i64::try_from(bytes.0).unwrap_or(i64::MAX);
        let line = |name, bytes: Option<Bytes>, basis| LedgerLine {
            name,
            bytes: bytes.map(signed),
            basis: bytes.map_or(Basis::Unknown, |_| basis),
        };
        let (process_figure, process_basis) = match (process, sample.process) {
            (None, _) => (ProcessFigure::Unknown, Basis::Unknown),
            (_, ProcessMemory::Measured(_)) => (ProcessFigure::Listed, Basis::Measured),
            _ if contexts.is_none() => (ProcessFigure::WithoutContexts, Basis::Unknown),
            (_, ProcessMemory::NotRead) => (ProcessFigure::SinceListing, Basis::Inferred),
            (_, ProcessMemory::Unavailable) => (ProcessFigure::SinceStart, Basis::Inferred),
        };
        let is_split = process_figure != ProcessFigure::WithoutContexts;
        let the_rest = sample
            .card
            .zip(process)
            .map(|(card, process)| card.used - process - managed_on_card.unwrap_or_default());
        let in_pools = reading.earlier_in_pools();
        let mut lines = vec![
            line(
                Entry::LiveAllocations,
                Some(backing.direct + backing.pools + backing.graphs),
                Basis::Measured,
            ),
            line(Entry::Rounding, Some(backing.direct_pages - backing.direct), Basis::Inferred),
            line(
                Entry::PoolIdle,
                sample.pools_reserved.map(|reserved| reserved - backing.pools - in_pools),
                Basis::Measured,
            ),
            line(
                Entry::GraphMemory,
                sample.graphs_reserved.map(|reserved| reserved - backing.graphs),
                Basis::Measured,
            ),
        ];
        if sample.is_joined() {
            lines.insert(
                0,
                line(Entry::Earlier, reading.earlier.map(|rest| rest + in_pools), Basis::Inferred),
            );
        }
        if !sample.is_joined() || contexts > Some(Bytes(0)) {
            lines.push(line(Entry::Contexts, contexts, Basis::Inferred));
        }
        // If the earlier memory is unknown, so is the line that this part of it would be in.
        let unlined = if reading.earlier.is_some() { Bytes(0) } else { in_pools };
        lines.extend((code.0 > 0).then(|| line(Entry::Code, Some(code), Basis::Inferred)));
        let explained = lines.iter().filter_map(|line| line.bytes).fold(signed(unlined), i64::saturating_add);
        lines.extend(managed_on_card.map(|bytes| line(Entry::Managed, Some(bytes), Basis::Inferred)));
        lines.extend([
            line(Entry::DriverReserved, sample.card.map(|card| card.reserved), Basis::Measured),
            line(
                Entry::OtherProcesses,
                the_rest.filter(|_| is_split),
                if managed_on_card > Some(Bytes(0)) { Basis::Inferred } else { process_basis },
            ),
            LedgerLine {
                bytes: process.map(|process| signed(process).saturating_sub(explained)),
                ..line(Entry::Unexplained, process, Basis::Remainder)
            },
        ]);
        Self {
            seconds: reading.time.as_seconds(),
            nvml_bytes: sample.card.map(|card| card.used + card.reserved),
            free_bytes: sample.card.map(|card| card.total - card.used - card.reserved),
            process_bytes: process.filter(|_| is_split),
            process_basis,
            process_figure,
            contexts_and_others: the_rest.filter(|_| !is_split).map(|rest| rest + unlined),
            managed_bytes: backing.managed,
            lines,
        }
    }

    /// NVML has no figure for the process, so all that the card gained is counted as its own.
    pub fn may_count_neighbours(&self) -> bool {
        matches!(self.process_figure, ProcessFigure::SinceStart | ProcessFigure::WithoutContexts)
    }

    /// The live allocations, and what is idle in their pools.
    pub fn in_pools_and_live(&self) -> Bytes {
        self.at_least(Entry::LiveAllocations) + self.at_least(Entry::PoolIdle)
    }

    pub fn line(&self, entry: Entry) -> Option<&LedgerLine> {
        self.lines.iter().find(|line| line.name == entry)
    }

    /// Zero if the line is unknown or negative.
    pub fn at_least(&self, entry: Entry) -> Bytes {
        Bytes(self.signed(entry).max(0) as u64)
    }

    pub(crate) fn signed(&self, entry: Entry) -> i64 {
        self.line(entry).and_then(|line| line.bytes).unwrap_or(0)
    }
}
