//! What the process took beside its allocations, when it took most.

use vramtrace_estimate::{Component, Expectation};
use vramtrace_format::{Bytes, PlaceSummary, StackSummary};

use super::{Basis, Line, Meaning, Row, RowName};
use crate::site_index::SiteIndex;
use crate::{Entry, Held, Ledger};

/// A pool that is in use has up to this much to spare.
const POOL_STEP: Bytes = Bytes(32 << 20);

const ENTRIES: [Entry; 6] =
    [Entry::Contexts, Entry::Code, Entry::PoolIdle, Entry::GraphMemory, Entry::Rounding, Entry::Unexplained];

pub fn rows(sites: &SiteIndex<'_>, place: &PlaceSummary, held: &Held, expectation: &Expectation) -> Vec<Row> {
    let readings = &place.readings;
    let all = readings.series.kept.iter().chain(&readings.last_with_context).chain(&readings.fullest);
    let highest = all.max_by_key(|reading| {
        (reading.process, vramtrace_tally::reserved(&reading.backing, &reading.sample))
    });
    let ledger = highest.map(Ledger::new);
    // If the reading is not of the peak, what it shows as idle may be what the peak used.
    let mut missed = ledger.as_ref().map_or(Bytes(0), |ledger| held.peak_above(ledger));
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
        let row = Row::beside(expectation, RowName::Ledger(entry), estimate, actual, Meaning::Demand);
        let is_shown = component.is_some() || actual > Some(Bytes(0));
        is_shown.then(|| Row {
            component,
            basis: Some(Basis::Ledger),
            lines: actual
                .filter(|_| entry == Entry::PoolIdle)
                .and_then(|idle| grown_by(place, sites, idle))
                .into_iter()
                .collect(),
            ..row
        })
    };
    ENTRIES.into_iter().filter_map(row).collect()
}

/// The line that once held most beyond its share of the peak, if that is half of what is idle.
fn grown_by(place: &PlaceSummary, sites: &SiteIndex<'_>, idle: Bytes) -> Option<Line> {
    let given_back = |stack: &&StackSummary| stack.most - stack.at_peak.bytes;
    let stack = place
        .stacks
        .iter()
        .max_by_key(given_back)
        .filter(|stack| idle > POOL_STEP && given_back(stack).0 >= idle.0 / 2)?;
    Some(Line { site: sites.of(stack.stack).0, excess_bytes: None, holding: None, via: Vec::new() })
}
