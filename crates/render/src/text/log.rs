//! One GPU of a log.

use vramtrace_analysis::log::{Spread, Track};
use vramtrace_analysis::{LogReport, Report};
use vramtrace_format::{Bytes, Nanos};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted};

use super::{Options, chart};
use crate::sentences::{logs, moments, phrases};
use crate::{Label, Page};

pub(super) fn section(page: &mut Page, gpu: &LogReport, report: &Report, options: Options<'_>) {
    summary(page, gpu, options.top);
    let (log, track) = (&gpu.log, gpu.log.memory_track());
    let Some(used) = log.spread(track).filter(|_| log.samples > 1) else { return };
    let without = match log.samples_without_memory() {
        0 => String::new(),
        samples => format!(" {} had no figure.", counted(samples, "other sample")),
    };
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
    if let Some((moment, level)) = options.at.and_then(|moment| Some((moment, gpu.level_at(moment)?))) {
        page.line(format_args!(
            "  At {}, the {} was {}.",
            moments::name(moment, gpu.clock),
            track.label(),
            bytes(level)
        ));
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

/// The minimum, mean and maximum of each figure, and of each process's memory.
pub fn summary(page: &mut Page, LogReport { device, log, .. }: &LogReport, top: usize) {
    page.gap();
    page.line(phrases::card(device));
    let row = |label: &str, track: Track, spread: Option<Spread>| {
        let cells = spread.map_or(["unknown"; 3].map(str::to_owned), |own| {
            [own.minimum, own.mean, own.maximum].map(|value| logs::figure(track, value))
        });
        [format!("  {label}")].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let processes = log.processes();
    let together = log.spread(Track::Processes).map(|_| Track::Processes);
    let tracks =
        [Track::Memory, Track::Utilisation, Track::Temperature, Track::Power].into_iter().chain(together);
    let of_tracks = tracks.map(|track| row(&track.label(), track, log.spread(track)));
    let of_processes =
        processes.iter().take(top).map(|process| row(&process.label(), Track::Memory, process.used_bytes));
    let heading = ["", "Minimum", "Mean", "Maximum"].map(str::to_owned).to_vec();
    page.table(&[heading].into_iter().chain(of_tracks).chain(of_processes).collect::<Vec<_>>(), |column| {
        column > 0
    });
    let others = processes.len().saturating_sub(top) as u64 + log.forgotten_processes;
    if others > 0 {
        page.line(format_args!(
            "  and {} with less memory",
            if others == 1 {
                "1 more process".to_owned()
            } else {
                format!("{} more processes", count(others))
            }
        ));
    }
}
