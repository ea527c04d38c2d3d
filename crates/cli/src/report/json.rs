//! The report for programs. `docs/report.md` lists the fields, none of which may go or change.

use serde::Serialize;
use vramtrace_analysis::{MemoryReport, Report, SiteShare};
use vramtrace_format::{Bytes, Source};

use super::Reported;
use crate::terminal;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: Option<Source>,
    complete: bool,
    recordings: Vec<Recording<'a>>,
    devices: Vec<Memory<'a>>,
    pinned_host: Vec<Memory<'a>>,
}

#[derive(Serialize)]
struct Recording<'a> {
    file: String,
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
    /// These three are not measured, and so are always unknown.
    peak_reserved_bytes: (),
    peak_device_used_bytes: (),
    leaks: (),
    #[serde(flatten)]
    figures: &'a MemoryReport,
    peak_sites: Option<&'a [SiteShare]>,
    live_sites: Option<&'a [SiteShare]>,
}

impl<'a> Memory<'a> {
    fn new(recording: usize, figures: &'a MemoryReport) -> Self {
        let held = figures.held.as_ref();
        Self {
            recording,
            peak_bytes: held.map(|held| held.peak.bytes),
            peak_blocks: held.map(|held| held.peak.count),
            peak_seconds: held.filter(|held| held.peak.count > 0).map(|held| held.peak_seconds),
            live_bytes: held.map(|held| held.live.bytes),
            live_blocks: held.map(|held| held.live.count),
            peak_reserved_bytes: (),
            peak_device_used_bytes: (),
            leaks: (),
            figures,
            peak_sites: held.map(|held| &*held.peak_sites),
            live_sites: held.map(|held| &*held.live_sites),
        }
    }
}

pub fn render(reported: &[Reported<'_>]) -> serde_json::Result<String> {
    let reports = || reported.iter().map(|reported| &reported.report);
    let memories = |pick: fn(&Report) -> &[MemoryReport]| {
        let of_report = |(index, report)| pick(report).iter().map(move |figures| Memory::new(index, figures));
        reports().enumerate().flat_map(of_report).collect()
    };
    let document = Document {
        schema: SCHEMA,
        // One simulated recording makes the whole simulated.
        source: reports().map(|report| report.source).max(),
        complete: reports().all(|report| report.complete),
        recordings: reported
            .iter()
            .map(|each| Recording { file: each.file.display().to_string(), report: &each.report })
            .collect(),
        devices: memories(|report| &report.devices),
        pinned_host: memories(|report| report.pinned_host.as_slice()),
    };
    to_inert_json(&document)
}

/// JSON allows some characters in strings that a terminal would act on.
fn to_inert_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = String::new();
    for character in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
        if character != '\n' && terminal::acts_on_terminal(character) {
            json += &format!("\\u{:04x}", u32::from(character));
        } else {
            json.push(character);
        }
    }
    Ok(json)
}
