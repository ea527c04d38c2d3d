//! A monitor's log of one GPU, for people and for programs.

use serde_json::{Value, json};
use vramtrace_analysis::log::{Spread, Track};
use vramtrace_analysis::{LogReport, Report, When};
use vramtrace_format::{Bytes, Device, Nanos};
use vramtrace_render::Page;
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted};

use super::chart;
use super::text::Options;
use crate::parse::Moment;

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

pub(super) fn section(page: &mut Page, gpu: &LogReport, report: &Report, options: Options<'_>) {
    summary(page, gpu, options.top);
    let (log, track) = (&gpu.log, gpu.log.memory_track());
    let Some(used) = log.spread(track).filter(|_| log.samples > 1) else { return };
    let without = Some(log.samples - used.samples)
        .filter(|without| *without > 0 && log.spread(Track::Processes).is_none());
    let without = without.map_or(String::new(), |without| format!(" {} had no figure.", count(without)));
    page.gap();
    page.hanging(
        "  ",
        format_args!(
            "In {}, the {} peaked at {}.{without}",
            counted(used.samples, "sample"),
            track.label(),
            gpu.clock.moment(used.maximum_seconds)
        ),
    );
    if let Some((moment, level)) = options.at.and_then(|moment| Some((moment, level_at(gpu, moment)?))) {
        page.line(format_args!("  At {moment} it was {}.", bytes(level)));
    }
    if used.maximum > 0.0 && report.duration_seconds > 0.0 {
        let highs = log.highs(track, Nanos(0), Nanos((report.duration_seconds * 1e9) as u64), chart::COLUMNS);
        chart::draw(
            page,
            highs.into_iter().map(|high| Bytes(high.unwrap_or(0.0) as u64)).collect(),
            Bytes(used.maximum as u64),
            report,
        );
    }
}

pub fn level_at(gpu: &LogReport, moment: &Moment) -> Option<Bytes> {
    match moment {
        Moment::Peak => gpu.log.peak(),
        Moment::End => gpu.log.last_level(),
        Moment::At(When::Time(Nanos(0))) if gpu.clock.offset() == Nanos(0) => gpu.log.first_level(),
        Moment::At(When::Time(time)) => {
            gpu.log.level_at(*time - gpu.clock.offset()).filter(|_| *time >= gpu.clock.offset())
        }
        Moment::At(When::Mark(..)) => None,
    }
}

/// The minimum, mean and maximum of each figure, and of each process's memory.
pub fn summary(page: &mut Page, LogReport { device, log, .. }: &LogReport, top: usize) {
    page.gap();
    page.line(title(device));
    let row = |label: String, track: Track, spread: Option<Spread>| {
        let cells = spread.map_or(["unknown"; 3].map(str::to_owned), |own| {
            [own.minimum, own.mean, own.maximum].map(|value| track.spell(value))
        });
        [format!("  {label}")].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let processes = log.processes();
    let together = log.spread(Track::Processes).map(|_| Track::Processes);
    let tracks =
        [Track::Memory, Track::Utilisation, Track::Temperature, Track::Power].into_iter().chain(together);
    let of_tracks = tracks.map(|track| row(track.label().to_owned(), track, log.spread(track)));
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

pub(super) fn json(recording: usize, LogReport { device, log, .. }: &LogReport) -> Value {
    let [used, utilisation, temperature, power, of_processes] = log.spreads;
    let mut entry = json!({
        "recording": recording,
        "index": device.index,
        "uuid": device.uuid,
        "name": device.name,
        "capacity_bytes": device.capacity,
        "peak_device_used_bytes": log.peak_card_used,
        "log": {
            "samples": log.samples,
            "used_bytes": used,
            "processes_used_bytes": of_processes,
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
