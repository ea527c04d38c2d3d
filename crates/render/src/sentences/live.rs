//! What `top` says of a recorded process.

use vramtrace_analysis::live::{Live, LiveLine};
use vramtrace_analysis::{HeapName, Report};
use vramtrace_format::Source;
use vramtrace_text::words::{bytes, rate, seconds};

use super::caveats;
use crate::Label;

pub fn totals(report: &Report, live: &Live<'_>) -> String {
    if let Some(flaw) = report.flaws.iter().find(|flaw| live.lines.is_empty() && flaw.hides_calls()) {
        return caveats::flaw(flaw, report.clock, report.duration_seconds);
    }
    let labels = [
        (report.source == Source::Simulator, " SIMULATED."),
        (live.is_joined, " MID-RUN: earlier blocks are left out."),
        (live.is_incomplete, " INCOMPLETE: see vramtrace report."),
        (report.lacks_lines, " The program has no line numbers."),
    ];
    let labels: String = labels.into_iter().filter(|(applies, _)| *applies).map(|(_, label)| label).collect();
    let tensors = live.in_tensors.map_or(String::new(), |size| format!(" ({} in tensors)", bytes(size)));
    format!(
        "{} is allocated{tensors}, {} into the recording.{labels}",
        bytes(live.allocated),
        seconds(report.duration_seconds)
    )
}

/// For a narrow column.
pub fn place(heap: &HeapName) -> String {
    match heap {
        HeapName::Gpu(index) | HeapName::Tensors(_, index) => format!("cuda:{}", index.0),
        HeapName::PinnedHost => "host".to_owned(),
        HeapName::Imported => "import".to_owned(),
        HeapName::SubAllocator(Some(name)) => name.clone(),
        HeapName::SubAllocator(None) | HeapName::UnknownDevice => "?".to_owned(),
    }
}

pub fn growth(line: &LiveLine<'_>) -> String {
    let speed = line.bytes_per_second.map(|speed| format!("+{}", rate(speed)));
    speed.or(line.verdict.map(|verdict| verdict.label().into())).unwrap_or_default()
}
