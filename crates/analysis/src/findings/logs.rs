//! Findings from a monitor's log.

use vramtrace_format::Bytes;
use vramtrace_text::ClockWords;
use vramtrace_text::words::bytes;

use super::{Finding, FindingKind};
use crate::LogReport;

pub fn growth(report: &LogReport) -> Option<Finding> {
    let (growth, index) = (report.log.growth()?, report.device.index);
    let text = format!(
        "Since {}, the {} on GPU {} {}",
        report.clock.moment(growth.from_seconds),
        report.log.memory_track().label(),
        index.0,
        growth.spell(report.clock)
    );
    // Of those that were largest late in the log, the one that moved most.
    let late = report.log.processes().into_iter().filter_map(|process| Some((process, process.used_bytes?)));
    let riser = late
        .filter(|(_, used)| used.maximum_seconds > growth.from_seconds)
        .map(|(process, used)| (process, Bytes((used.maximum - used.minimum) as u64)))
        .filter(|(_, rise)| rise.0 > 0)
        .max_by_key(|(_, rise)| *rise);
    let who = riser
        .map(|(process, rise)| format!("The one that rose most is {}, by {}.", process.label(), bytes(rise)));
    let finding = Finding::new(FindingKind::DeviceGrowth, text)
        .with(who)
        .next("Run that program under vramtrace record, to find the line.");
    Some(Finding { device: Some(index), ..finding })
}
