//! Findings from a log of whole GPUs.

use vramtrace_format::Bytes;

use crate::LogReport;
use crate::finding::Fact;

pub fn growth(report: &LogReport) -> Option<Fact> {
    let growth = report.log.growth()?;
    // Of those that were largest late in the log, the one that moved most.
    let late = report.log.processes().into_iter().filter_map(|process| Some((process, process.used_bytes?)));
    let top_riser = late
        .filter(|(_, used)| used.maximum_seconds > growth.from_seconds)
        .map(|(process, used)| (process, Bytes((used.maximum - used.minimum) as u64)))
        .filter(|(_, rise)| rise.0 > 0)
        .max_by_key(|(_, rise)| *rise)
        .map(|(process, rise)| (process.clone(), rise));
    Some(Fact::DeviceGrowth {
        device: report.device.index,
        track: report.log.memory_track(),
        growth,
        top_riser,
    })
}
