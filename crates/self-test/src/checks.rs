//! Holds a recording to its workload's own account, and to the driver's and NVML's figures.

use std::ops::ControlFlow;
use std::path::Path;

use serde::Serialize;
use vramtrace_analysis::{Entry, Flaw, OwnershipRules, Replay, Report};
use vramtrace_format::{Bytes, Chunk, Event, Item, Note};
use vramtrace_render::sentences::caveats;
use vramtrace_store::read::{Input, LogOptions};
use vramtrace_text::words::{bytes, count, counted};

use crate::error::{Error, Result};
use crate::workloads::{Account, CAPTURE_MARKER, EARLIER_BYTES};

/// Two pages.
const LEDGER_TOLERANCE: u64 = 4 << 20;
/// What a driver may load of its own between the context and the peak.
const MAX_UNEXPLAINED: u64 = 32 << 20;

/// A check's name in JSON, and its title for people.
type Subject = (&'static str, &'static str);

pub const KNOWN_WORKLOAD: Subject = ("known_workload", "The workload with known figures");
pub const GRAPH_CAPTURE: Subject = ("graph_capture", "Graph capture while recording");
pub const ATTACH: Subject = ("attach", "Attaching after cuInit");
pub const OVERHEAD: Subject = ("overhead", "The workload that times recording");

/// The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Unknown,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub status: Status,
    /// What the workload, the driver or NVML says, and what the recording does.
    pub expected: Option<String>,
    pub recorded: Option<String>,
}

impl Check {
    pub fn could_not_run((name, title): Subject, error: &Error) -> Self {
        Self {
            name,
            title,
            status: Status::Failed,
            expected: Some("runs".to_owned()),
            recorded: Some(error.to_string()),
        }
    }

    fn near((name, title): Subject, expected: Option<u64>, recorded: Option<u64>, tolerance: u64) -> Self {
        let status = match expected.zip(recorded) {
            Some((expected, recorded)) if expected.abs_diff(recorded) <= tolerance => Status::Passed,
            Some(_) => Status::Failed,
            None => Status::Unknown,
        };
        let spell = |number: u64| if tolerance == 0 { count(number) } else { bytes(Bytes(number)) };
        Self { name, title, status, expected: expected.map(spell), recorded: recorded.map(spell) }
    }

    /// A neighbour's allocations move the card's figures too.
    fn unless(self, has_neighbours: bool) -> Self {
        if has_neighbours && self.status == Status::Failed {
            Self { status: Status::Unknown, ..self }
        } else {
            self
        }
    }
}

fn read(recording: &Path, take: impl FnMut(Item)) -> Result<()> {
    Ok(Input::new(recording, LogOptions::default()).feed(|_| ControlFlow::Continue(()), take)?)
}

fn report_of(recording: &Path) -> Result<Report> {
    let mut replay = Replay::default();
    read(recording, |item| replay.feed(item))?;
    Ok(Report::new(&replay.recording()?, &OwnershipRules::default()))
}

/// The same work, after an attach and the free of one earlier block.
pub fn of_attached(recording: &Path, account: &Account) -> Result<Check> {
    let report = report_of(recording)?;
    let gpu = report.gpus().next().ok_or(Error::NothingRecorded)?;
    let held = gpu.held.as_ref().filter(|_| report.flaws == [Flaw::Joined]);
    let held =
        held.ok_or_else(|| Error::Incomplete(caveats::flaws(&report).collect::<Vec<_>>().join(" ")))?;
    let freed_earlier = gpu.since_joining.and_then(|since| since.freed_earlier).unwrap_or_default();
    let expected =
        [account.allocations, account.frees, account.peak_bytes, account.live_bytes, EARLIER_BYTES as u64];
    let recorded = [gpu.allocations, gpu.frees, held.peak.bytes.0, held.live.bytes.0, freed_earlier.0];
    let what = ["allocations", "frees", "bytes at the peak", "bytes live", "earlier bytes freed"];
    let differing = (0..what.len()).find(|index| expected[*index] != recorded[*index]);
    let spell = |figures: [u64; 5]| {
        differing.or(Some(0)).map(|index| format!("{} {}", count(figures[index]), what[index]))
    };
    let ((name, title), status) = (ATTACH, if differing.is_some() { Status::Failed } else { Status::Passed });
    Ok(Check { name, title, status, expected: spell(expected), recorded: spell(recorded) })
}

pub fn of_known(recording: &Path, account: &Account, has_neighbours: bool) -> Result<Vec<Check>> {
    let report = report_of(recording)?;
    let gpu = report.gpus().next().ok_or(Error::NothingRecorded)?;
    let held = gpu
        .held
        .as_ref()
        .filter(|_| report.complete)
        .ok_or_else(|| Error::Incomplete(caveats::flaws(&report).collect::<Vec<_>>().join(" ")))?;
    let ledger =
        held.peak_ledger.as_ref().filter(|ledger| ledger.at_least(Entry::LiveAllocations) == held.peak.bytes);
    let line = |entry: Entry| ledger?.lines.iter().find(|line| line.name == entry)?.bytes;
    let reserved =
        [Entry::LiveAllocations, Entry::Rounding, Entry::PoolIdle].into_iter().map(line).sum::<Option<i64>>();
    let exact =
        |subject, expected: u64, recorded: u64| Check::near(subject, Some(expected), Some(recorded), 0);
    Ok(vec![
        exact(("allocations", "Allocations"), account.allocations, gpu.allocations),
        exact(("frees", "Frees"), account.frees, gpu.frees),
        exact(("peak_bytes", "Bytes at the peak"), account.peak_bytes, held.peak.bytes.0),
        exact(("live_bytes", "Bytes live at the end"), account.live_bytes, held.live.bytes.0),
        exact(
            ("pooled_peak_by_driver", "Pool's peak, against the driver"),
            account.pool_high_bytes,
            held.peak.bytes.0.saturating_sub(account.plain_bytes),
        ),
        Check::near(
            ("ledger_by_driver", "Memory taken, against the driver"),
            Some(account.taken_bytes),
            reserved.map(i64::unsigned_abs),
            LEDGER_TOLERANCE,
        )
        .unless(has_neighbours),
        Check::near(
            ("process_by_nvml", "Process memory, against NVML"),
            account.process_bytes,
            ledger.and_then(|ledger| ledger.process_bytes).map(|own| own.0),
            LEDGER_TOLERANCE,
        ),
        Check::near(
            ("ledger_unexplained", "Memory left unexplained"),
            Some(0),
            line(Entry::Unexplained).map(i64::unsigned_abs),
            MAX_UNEXPLAINED,
        )
        .unless(has_neighbours && account.process_bytes.is_none()),
    ])
}

/// A capture that was never sampled proves nothing.
pub fn of_capture(recording: &Path, failure: Option<String>) -> Result<Check> {
    let (mut is_capturing, mut samples) = (false, 0);
    read(recording, |item| {
        let Item::Chunk(_, Chunk::Events(run)) = item else { return };
        for event in run.events {
            match event {
                Event::Allocation(call) => is_capturing |= call.size.0 == CAPTURE_MARKER as u64,
                Event::Free(call) => is_capturing &= call.size.0 != CAPTURE_MARKER as u64,
                Event::Note(_, note) => {
                    samples += u64::from(
                        is_capturing
                            && matches!(*note, Note::DeviceSample(sample) if sample.pools_reserved.is_some()),
                    )
                }
            }
        }
    })?;
    let status = match (&failure, samples) {
        (Some(_), _) => Status::Failed,
        (None, ..2) => Status::Unknown,
        (None, _) => Status::Passed,
    };
    let recorded = failure.unwrap_or_else(|| format!("succeeded during {}", counted(samples, "sample")));
    let (name, title) = GRAPH_CAPTURE;
    Ok(Check { name, title, status, expected: Some("succeeds".to_owned()), recorded: Some(recorded) })
}
