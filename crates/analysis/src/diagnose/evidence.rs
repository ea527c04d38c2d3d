//! Whether a run could have shown a leak. The report's "No leaks" and `check` both ask here.

use vramtrace_format::{Bytes, PlaceSummary, Reading};

use crate::{Entry, Failure, Lack, Ledger, Recording, Repetition, Report, trend};

/// Less unexplained memory than this is no growth, whenever it came.
pub const NOTABLE_REMAINDER: Bytes = Bytes(8 << 20);
/// It takes this many readings to show that more had stopped growing.
const MIN_READINGS: usize = 10;
/// What a shell, or a program that handles the signal, exits with after SIGHUP, SIGINT and SIGTERM.
const STOPPED_ON_REQUEST: [i32; 3] = [129, 130, 143];

pub fn has_failed(recording: &Recording, report: &Report) -> bool {
    let mut on_gpus = report.tensors().chain(&report.devices);
    failure(recording).is_some() || on_gpus.any(|memory| memory.fatal_shortage().is_some())
}

pub fn failure(recording: &Recording) -> Option<Failure> {
    let code = recording.catalog.exit_code().filter(|code| !STOPPED_ON_REQUEST.contains(code));
    code.map(Failure::ExitCode).or(recording.catalog.fatal_signal().map(Failure::Signal))
}

pub fn lacks(recording: &Recording, report: &Report) -> Vec<Lack> {
    let mut heaps =
        report.own_heaps().filter(|memory| memory.allocations > 0).flat_map(|memory| &memory.held);
    let of_work = heaps.find_map(|held| match &held.verdicts.repetition {
        Repetition::Enough => None,
        Repetition::TooLittle => Some(Lack::Repetition),
        Repetition::TooLittleSince(site, bytes) => Some(Lack::RepetitionSince(site.clone(), *bytes)),
    });
    let mut used = recording.gpus().map(|(_, place)| place).filter(|place| place.allocated.count > 0);
    let unread = used.find(|place| {
        recording.coverage.sees_driver && (!can_cross_check(place) || rose_before_first_listing(place))
    });
    let of_nvml = unread.map(|place| Lack::Readings { has_any: known(place).next().is_some() });
    of_work.into_iter().chain(of_nvml).collect()
}

/// The readings go on into the last quarter of the program's work. There are enough of them to show a
/// trend, or the last leaves nothing to explain.
fn can_cross_check(place: &PlaceSummary) -> bool {
    let busy_until = place.stacks.iter().map(|stack| stack.last_allocation.0).max().unwrap_or(0);
    known(place).last().is_some_and(|last| {
        let is_explained =
            last.contexts.is_some() && Ledger::new(last).at_least(Entry::Unexplained) < NOTABLE_REMAINDER;
        last.time.0 >= busy_until - busy_until / 4 && (is_explained || known(place).count() > MIN_READINGS)
    })
}

/// Until its first listing, a process that was there before the first reading has no figure of its own. If that
/// came late, a rise of the card that no allocation shows may be the process's.
fn rose_before_first_listing(place: &PlaceSummary) -> bool {
    let readings = trend::after_warm_up(&place.readings.series.kept);
    let beside_blocks = |reading: &Reading| {
        let used = reading.sample.card.unwrap_or_default().used - reading.managed_on_card.unwrap_or_default();
        (used - vramtrace_tally::reserved(&reading.backing, &reading.sample)).0 as f64
    };
    readings.first().is_some_and(|reading| reading.process.is_none())
        && trend::rise(readings, beside_blocks) >= NOTABLE_REMAINDER.0 as f64
}

fn known(place: &PlaceSummary) -> impl Iterator<Item = &Reading> {
    place.readings.series.with_last().filter(|reading| reading.process.is_some())
}
