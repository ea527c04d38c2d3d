//! The report for programs. `docs/report.md` lists the fields, none of which may go or change.

use serde::{Serialize, Serializer};
use serde_json::Value;
use vramtrace_analysis::job::SharedGpu;
use vramtrace_analysis::{
    Finding, Flaw, Leak, Ledger, MemoryReport, MomentReport, Report, Settled, SiteShare, StepReport,
    TagReport,
};
use vramtrace_format::{Bytes, Clock, Nanos, Source};

use super::{Reported, log, state_at};
use crate::parse::Moment;
use crate::terminal;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: Option<Source>,
    complete: bool,
    findings: Vec<OfRecording<'a>>,
    recordings: Vec<Clocked<Recording<'a>>>,
    job_gpus: &'a [SharedGpu],
    devices: Vec<Clocked<Device<'a>>>,
    pinned_host: Vec<Memory<'a>>,
    imported: Vec<Memory<'a>>,
    sub_allocators: Vec<Memory<'a>>,
}

/// Its times and rates come out as null unless its clock is time.
struct Clocked<T>(Clock, T);

impl<T: Serialize> Serialize for Clocked<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_time() {
            return self.1.serialize(serializer);
        }
        let mut value = serde_json::to_value(&self.1).map_err(serde::ser::Error::custom)?;
        forget_times(&mut value);
        value.serialize(serializer)
    }
}

fn forget_times(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(forget_times),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| {
            if key.contains("second") { *value = Value::Null } else { forget_times(value) }
        }),
        _ => {}
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Device<'a> {
    Recorded(Box<Memory<'a>>),
    Logged(Value),
}

#[derive(Serialize)]
struct OfRecording<'a> {
    recording: usize,
    #[serde(flatten)]
    finding: &'a Finding,
}

#[derive(Serialize)]
struct Recording<'a> {
    file: String,
    /// How long after the start of its job it began.
    offset_seconds: Option<f64>,
    #[serde(flatten)]
    report: &'a Report,
}

#[derive(Serialize)]
struct Memory<'a> {
    /// Its position in `recordings`.
    recording: usize,
    peak_bytes: Option<Bytes>,
    peak_blocks: Option<u64>,
    peak_seconds: Option<f64>,
    live_bytes: Option<Bytes>,
    live_blocks: Option<u64>,
    peak_reserved_bytes: Option<Bytes>,
    leaks: Option<&'a [Leak]>,
    settled: Option<&'a [Settled]>,
    tags: Option<&'a [TagReport]>,
    steps: Option<&'a [StepReport]>,
    peak_ledger: Option<&'a Ledger>,
    end_ledger: Option<&'a Ledger>,
    at: Option<MomentReport>,
    #[serde(flatten)]
    figures: &'a MemoryReport,
    peak_sites: Option<&'a [SiteShare]>,
    live_sites: Option<&'a [SiteShare]>,
}

impl<'a> Memory<'a> {
    fn new(recording: usize, report: &Report, figures: &'a MemoryReport, at: Option<&Moment>) -> Self {
        let held = figures.held.as_ref();
        Self {
            recording,
            peak_bytes: held.map(|held| held.peak.bytes),
            peak_blocks: held.map(|held| held.peak.count),
            peak_seconds: held.filter(|held| held.peak.count > 0).map(|held| held.peak_seconds),
            live_bytes: held.map(|held| held.live.bytes),
            live_blocks: held.map(|held| held.live.count),
            peak_reserved_bytes: held.and_then(|held| held.peak_reserved),
            leaks: held.filter(|_| !report.flaws.contains(&Flaw::NoTrace)).map(|held| &*held.verdicts.leaks),
            settled: held.map(|held| &*held.verdicts.settled),
            tags: held.map(|held| &*held.tags),
            steps: held.map(|held| &*held.steps),
            peak_ledger: held.and_then(|held| held.peak_ledger.as_ref()),
            end_ledger: held.and_then(|held| held.end_ledger.as_ref()),
            at: held.zip(at).and_then(|(held, at)| state_at(held, at, report.duration_seconds)),
            figures,
            peak_sites: held.map(|held| &*held.peak_sites),
            live_sites: held.map(|held| &*held.live_sites),
        }
    }
}

pub fn render(
    reported: &[Reported<'_>],
    job_gpus: &[SharedGpu],
    at: Option<&Moment>,
) -> serde_json::Result<String> {
    let reports = || reported.iter().map(|reported| &reported.report);
    let memories = |pick: fn(&Report) -> &[MemoryReport]| {
        let of_report =
            |(index, report)| pick(report).iter().map(move |figures| Memory::new(index, report, figures, at));
        reports().enumerate().flat_map(of_report).collect::<Vec<_>>()
    };
    let recorded = memories(|report| &report.devices)
        .into_iter()
        .map(|memory| Clocked(memory.figures.clock, Device::Recorded(Box::new(memory))));
    let logged = reports().enumerate().flat_map(|(index, report)| {
        report.logs.iter().map(move |gpu| Clocked(gpu.clock, Device::Logged(log::json(index, gpu))))
    });
    let document = Document {
        schema: SCHEMA,
        // One simulated recording makes the whole simulated.
        source: reports().map(|report| report.source).max(),
        complete: reports().all(|report| report.complete),
        recordings: reported
            .iter()
            .map(|each| {
                Clocked(
                    each.report.clock,
                    Recording {
                        file: each.file.display().to_string(),
                        offset_seconds: each.offset.map(Nanos::as_seconds),
                        report: &each.report,
                    },
                )
            })
            .collect(),
        job_gpus,
        findings: reports()
            .enumerate()
            .flat_map(|(recording, report)| {
                report.findings.iter().map(move |finding| OfRecording { recording, finding })
            })
            .collect(),
        imported: memories(|report| report.imported.as_slice()),
        sub_allocators: memories(|report| &report.sub_allocators),
        devices: recorded.chain(logged).collect(),
        pinned_host: memories(|report| report.pinned_host.as_slice()),
    };
    terminal::inert_json(&document)
}
