//! Runs the tally over a snapshot's chunks, and keeps track of what is missing.

use vramtrace_format::{Bytes, Checkpoint, Chunk, End, EventRun, Item, Nanos, Process, Source, Summary};
use vramtrace_tally::Tally;

use crate::{Catalog, Flaw};

/// A recording that has been read to its end.
pub struct Recording {
    pub source: Source,
    pub process: Option<Process>,
    pub catalog: Catalog,
    pub summary: Summary,
    /// How much of the run the figures cover.
    pub duration: Nanos,
    pub flaws: Vec<Flaw>,
}

/// Takes a snapshot's items in order. It holds the live set and the stacks, and no events.
#[derive(Default)]
pub struct Replay {
    source: Option<Source>,
    process: Option<Process>,
    catalog: Catalog,
    tally: Tally,
    end: Option<End>,
    flaws: Vec<Flaw>,
    damaged: Bytes,
    bridged_events: u64,
    /// Events are missing, and no checkpoint has come since.
    is_past_a_gap: bool,
}

impl Replay {
    pub fn feed(&mut self, item: Item) {
        let chunk = match item {
            Item::Damage(damage) => {
                // A torn last chunk is part of being cut short.
                self.damaged += Bytes(if damage.is_tail && self.end.is_none() { 0 } else { damage.length });
                return;
            }
            Item::Chunk(source, chunk) => {
                self.source = self.source.max(Some(source));
                chunk
            }
        };
        match chunk {
            Chunk::Process(process) => _ = self.process.get_or_insert(process),
            Chunk::Definitions(mut definitions) => {
                self.flaws.extend(definitions.started_late.then_some(Flaw::StartedLate));
                self.flaws.extend(
                    definitions.unhooked_functions.drain(..).map(|function| Flaw::Unhooked { function }),
                );
                self.catalog.define(definitions);
            }
            Chunk::Names(names) => self.catalog.add_names(names.addresses),
            Chunk::Events(run) => self.apply(&run),
            Chunk::Checkpoint(checkpoint) => self.bridge_gap(checkpoint),
            Chunk::End(end) => self.end = Some(end),
        }
    }

    /// `None` if not one chunk was intact.
    pub fn finish(self) -> Option<Recording> {
        let summary = self.tally.summary();
        let reached_end = self.end.filter(|end| end.events <= summary.events);
        let total = |count: fn(&vramtrace_format::PlaceSummary) -> u64| {
            Some(summary.places.iter().map(count).fold(0, u64::saturating_add)).filter(|total| *total > 0)
        };
        let found = [
            self.end.is_none().then_some(Flaw::CutShort),
            (self.damaged.0 > 0).then_some(Flaw::Damaged { bytes: self.damaged }),
            (self.bridged_events > 0).then_some(Flaw::EventsBridged { count: self.bridged_events }),
            (self.is_past_a_gap || self.end != reached_end).then_some(Flaw::EventsAfterGapIgnored),
            total(|place| place.unmatched_frees).map(|count| Flaw::UnmatchedFrees { count }),
            total(|place| place.unmatched_allocations).map(|count| Flaw::UnmatchedAllocations { count }),
        ];
        Some(Recording {
            source: self.source?,
            process: self.process,
            catalog: self.catalog,
            duration: reached_end.map_or(summary.time, |end| end.time.max(summary.time)),
            flaws: self.flaws.into_iter().chain(found.into_iter().flatten()).collect(),
            summary,
        })
    }

    fn apply(&mut self, run: &EventRun) {
        // A write that was tried again can repeat a run.
        match self.tally.events().0.checked_sub(run.first.0) {
            Some(repeated) => {
                run.events.iter().skip(repeated as usize).for_each(|event| self.tally.apply(event))
            }
            None => self.is_past_a_gap = true,
        }
    }

    fn bridge_gap(&mut self, checkpoint: Checkpoint) {
        let missed = (checkpoint.summary.events - self.tally.events()).0;
        if missed > 0 {
            self.bridged_events = self.bridged_events.saturating_add(missed);
            self.is_past_a_gap = false;
            self.tally = Tally::restore(checkpoint);
        }
    }
}
