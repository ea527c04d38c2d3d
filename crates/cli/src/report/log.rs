//! A monitor's log of one GPU, for people and for programs.

use serde_json::{Value, json};
use vramtrace_analysis::LogReport;
use vramtrace_analysis::log::{Spread, TRACKS, Track};
use vramtrace_format::words::{bytes, counted, seconds};
use vramtrace_format::{Bytes, Device, Nanos};

use super::chart;
use crate::page::Page;

/// What only a recording of allocations can tell.
const UNKNOWN_FIELDS: [&str; 9] = [
    "allocations",
    "frees",
    "failed_allocations",
    "peak_bytes",
    "live_bytes",
    "peak_reserved_bytes",
    "peak_sites",
    "live_sites",
    "leaks",
];

pub fn title(device: &Device) -> String {
    let facts: Vec<_> = [device.name.clone(), device.capacity.map(bytes), device.uuid.clone()]
        .into_iter()
        .flatten()
        .collect();
    format!("GPU {}{}{}", device.index.0, if facts.is_empty() { "" } else { ": " }, facts.join(", "))
}

pub(super) fn section(page: &mut Page, gpu: &LogReport, duration_seconds: f64, top: usize) {
    summary(page, gpu, top);
    if let Some(used) = gpu.log.spreads[Track::Memory as usize].filter(|used| used.maximum > 0.0) {
        let highs =
            gpu.log.highs(Track::Memory, Nanos(0), Nanos((duration_seconds * 1e9) as u64), chart::COLUMNS);
        page.gap();
        page.line(format_args!("  The memory used peaked at {}.", seconds(used.maximum_seconds)));
        chart::draw(
            page,
            highs.into_iter().map(|high| Bytes(high.unwrap_or(0.0) as u64)).collect(),
            Bytes(used.maximum as u64),
            duration_seconds,
        );
    }
}

/// The minimum, mean and maximum of each figure, and of each process's memory.
pub fn summary(page: &mut Page, LogReport { device, log }: &LogReport, top: usize) {
    page.gap();
    page.line(title(device));
    let row = |label: String, track: Track, spread: Option<Spread>| {
        let cells = spread.map_or(["unknown"; 3].map(str::to_owned), |own| {
            [own.minimum, own.mean, own.maximum].map(|value| track.spell(value))
        });
        [format!("  {label}")].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let processes = log.processes();
    let of_tracks = TRACKS
        .into_iter()
        .zip(log.spreads)
        .map(|(track, spread)| row(track.label().to_owned(), track, spread));
    let of_processes =
        processes.iter().take(top).map(|process| row(process.label(), Track::Memory, process.used_bytes));
    let heading = ["", "Minimum", "Mean", "Maximum"].map(str::to_owned).to_vec();
    page.table(&[heading].into_iter().chain(of_tracks).chain(of_processes).collect::<Vec<_>>(), |column| {
        column > 0
    });
    let others = processes.len().saturating_sub(top) as u64 + log.forgotten_processes;
    if others > 0 {
        page.line(format_args!("  and {}", counted(others, "smaller one")));
    }
}

pub(super) fn json(recording: usize, LogReport { device, log }: &LogReport) -> Value {
    let [used, utilisation, temperature, power] = log.spreads;
    let mut entry = json!({
        "recording": recording,
        "index": device.index,
        "uuid": device.uuid,
        "name": device.name,
        "capacity_bytes": device.capacity,
        "peak_device_used_bytes": log.peak_card_used,
        "log": {
            "used_bytes": used,
            "utilisation_percent": utilisation,
            "temperature_celsius": temperature,
            "power_watts": power,
            "growth": log.growth(),
            "processes": log.processes(),
            "forgotten_processes": log.forgotten_processes,
        },
    });
    UNKNOWN_FIELDS.into_iter().for_each(|field| entry[field] = Value::Null);
    entry
}
