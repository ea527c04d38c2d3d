//! What the process took beside its allocations, when it took most.

use vramtrace_estimate::{Component, Expectation};
use vramtrace_format::{Bytes, PlaceSummary};

use super::{Basis, Line, Meaning, Row};
use crate::{Entry, FindingKind, Held, Ledger, Report};

const ENTRIES: [Entry; 5] =
    [Entry::Contexts, Entry::PoolIdle, Entry::GraphMemory, Entry::Rounding, Entry::Unexplained];

pub fn rows(report: &Report, place: &PlaceSummary, held: &Held, expectation: &Expectation) -> Vec<Row> {
    let readings = &place.readings;
    let all = readings.series.kept.iter().chain(&readings.last_with_context).chain(&readings.fullest);
    let highest = all.max_by_key(|reading| {
        (reading.process, vramtrace_tally::reserved(&reading.backing, &reading.sample))
    });
    let ledger = highest.map(Ledger::new);
    // If the reading is not of the peak, what it shows as idle may be what the peak used.
    let mut missed = ledger.as_ref().map_or(Bytes(0), |ledger| {
        held.peak.bytes - ledger.at_least(Entry::LiveAllocations) - ledger.managed_bytes
    });
    let row = |entry: Entry| {
        let known = ledger
            .as_ref()
            .filter(|ledger| ledger.lines.iter().any(|line| line.name == entry && line.bytes.is_some()));
        let mut actual = known.map(|ledger| ledger.at_least(entry));
        if let (Entry::PoolIdle | Entry::GraphMemory, Some(idle)) = (entry, &mut actual) {
            (*idle, missed) = (*idle - missed, missed - *idle);
        }
        let component = (entry == Entry::Contexts).then_some(Component::Context);
        let estimate = component.and_then(|component| expectation.part(component)).map(|part| part.bytes);
        let row = Row::beside(expectation, entry.label(), estimate, actual, Meaning::Demand);
        let is_shown = component.is_some() || actual > Some(Bytes(0));
        is_shown.then(|| Row {
            component,
            basis: Some(Basis::Ledger),
            lines: grown_by(report, place, entry),
            ..row
        })
    };
    ENTRIES.into_iter().filter_map(row).collect()
}

fn grown_by(report: &Report, place: &PlaceSummary, entry: Entry) -> Vec<Line> {
    let idle_pools = report.findings.iter().filter(|finding| {
        (entry, finding.kind, finding.place) == (Entry::PoolIdle, FindingKind::IdlePool, Some(place.place))
    });
    let line =
        |site: &crate::Site| Line { site: site.clone(), excess_bytes: None, holding: None, via: Vec::new() };
    idle_pools.filter_map(|finding| finding.site.as_ref().map(line)).collect()
}
