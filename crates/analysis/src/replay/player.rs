//! Runs the tally over a snapshot's chunks, and keeps track of what is missing.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramtrace_format::{
    Bytes, Checkpoint, Chunk, Coverage, End, Event, EventIndex, EventRun, Framework, Item, Nanos, Note,
    OverBudget, Place, PlaceSummary, Player, Process, Progress, Provenance, Source, StackId, Stretch,
    Summary,
};
use vramtrace_sites::Catalog;
use vramtrace_tally::{Change, Tally};

use super::keeper::MomentKeeper;
use super::{Flaw, Heap, Owner, Recording, Unlogged, UseLog, When};
use crate::log::Logs;

#[derive(Debug, thiserror::Error)]
#[error("the snapshot is cut off or corrupt right after its header: nothing can be saved")]
pub struct NothingIntact;

/// Hears what a replay does to its tally.
pub(crate) trait Listener {
    fn before(&mut self, _event: &Event, _tally: &Tally) {}
    fn applied(&mut self, _event: &Event, _change: &Change, _tally: &Tally) {}
    /// The tally has jumped to a checkpoint, and was `_stale` until then.
    fn restored(&mut self, _stale: &Tally, _tally: &Tally) {}
}

impl Listener for () {}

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
    /// The file was trimmed, and the checkpoint that it starts from is yet to come.
    awaits_base: bool,
    detail_from: Option<Nanos>,
    moments: MomentKeeper,
    logs: Logs,
    coverage: Coverage,
    provenance: Option<Provenance>,
    /// Whether to keep `uses`, which grows with the events.
    keeps_uses: bool,
    uses: Option<UseLog>,
}

impl Replay {
    /// For a report. It also keeps the state of the run at each of `wanted`, and the uses if there are any.
    pub fn with_moments(wanted: impl IntoIterator<Item = When>) -> Self {
        Self { moments: MomentKeeper::new(wanted), keeps_uses: true, ..Self::default() }
    }

    pub fn feed(&mut self, item: Item) {
        self.feed_with(item, &mut ());
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(crate) fn has_log_of_uses(&self) -> bool {
        self.uses.as_ref().is_some_and(UseLog::is_whole)
    }

    /// For naming the addresses that the file has no names for.
    pub fn catalog_mut(&mut self) -> &mut Catalog {
        &mut self.catalog
    }

    pub(crate) fn feed_with(&mut self, item: Item, listener: &mut impl Listener) {
        if self.flaws.contains(&Flaw::SecondRecordingIgnored) {
            return;
        }
        let chunk = match item {
            Item::Damage(damage) => {
                // A torn last chunk is part of being cut short.
                self.damaged += Bytes(if damage.is_tail && self.end.is_none() { 0 } else { damage.length });
                return;
            }
            Item::Coverage(coverage) => return self.coverage = coverage,
            Item::Provenance(provenance) => return self.provenance = Some(provenance),
            Item::Chunk(source, chunk) => {
                self.source = self.source.max(Some(source));
                chunk
            }
        };
        match chunk {
            Chunk::Process(process) => {
                if *self.process.get_or_insert_with(|| process.clone()) != process {
                    self.flaws.push(Flaw::SecondRecordingIgnored);
                }
            }
            Chunk::Definitions(mut definitions) => {
                self.flaws.extend(definitions.started_late.then_some(Flaw::StartedLate));
                self.flaws.extend(definitions.joined.then_some(Flaw::Joined));
                self.flaws.extend(definitions.stacks_left_out.then_some(Flaw::StacksLeftOut));
                self.flaws.extend(
                    definitions.unhooked_functions.drain(..).map(|function| Flaw::Unhooked { function }),
                );
                self.flaws.extend(
                    definitions.unserved_functions.drain(..).map(|function| Flaw::Unserved { function }),
                );
                if definitions.has_uses && self.keeps_uses {
                    self.uses.get_or_insert_default();
                }
                self.catalog.define(definitions);
            }
            Chunk::Names(names) => self.catalog.add_names(names.addresses),
            Chunk::Events(run) => self.apply(run, listener),
            Chunk::Trimmed(_) => {
                self.awaits_base = true;
                self.moments.before(Nanos(1), &self.tally);
            }
            Chunk::Checkpoint(checkpoint) => self.bridge_gap(checkpoint, listener),
            Chunk::End(end) => self.end = Some(end),
            Chunk::Stretch(_) | Chunk::Waypoint(_) => {}
        }
    }

    /// What has been fed so far.
    pub fn recording(&self) -> Result<Recording, NothingIntact> {
        let mut summary = self.tally.summary();
        let unfollowed_slabs = drop_unfollowed_heaps(&mut summary, &self.catalog);
        let reached_end = self.end.filter(|end| end.events <= summary.events);
        let duration = reached_end.map_or(summary.time, |end| end.time.max(summary.time));
        let mut moments = self.moments.clone();
        moments.before(duration + Nanos(1), &self.tally);
        let total = |count: fn(&PlaceSummary) -> u64| {
            // What the program reports amiss of its own heap is said in that heap's section.
            let owner = |place| Heap::new(place, &self.catalog, &self.coverage, &summary).owner;
            let observed = summary.places.iter().filter(|place| owner(place.place) != Owner::Program);
            Some(observed.map(count).fold(0, u64::saturating_add)).filter(|total| *total > 0)
        };
        let OverBudget { unfollowed_blocks, has_coarser_history } = summary.over_budget;
        let found = [
            self.end.is_none().then_some(Flaw::CutShort),
            (self.damaged.0 > 0).then_some(Flaw::Damaged { bytes: self.damaged }),
            (self.bridged_events > 0).then_some(Flaw::EventsBridged { count: self.bridged_events }),
            (self.is_past_a_gap || self.awaits_base || self.end != reached_end)
                .then_some(Flaw::EventsAfterGapIgnored),
            (unfollowed_blocks > 0).then_some(Flaw::BlocksLeftOut { count: unfollowed_blocks }),
            has_coarser_history.then_some(Flaw::HistoryCoarsened),
            // The frees of the blocks that were left out have no match either.
            total(|place| place.unmatched_frees)
                .filter(|_| unfollowed_blocks == 0)
                .map(|count| Flaw::UnmatchedFrees { count }),
            total(|place| place.unmatched_allocations).map(|count| Flaw::UnmatchedAllocations { count }),
        ];
        let flaws: Vec<_> = self
            .flaws
            .iter()
            .cloned()
            .chain(found.into_iter().flatten())
            .chain(Flaw::of_coverage(&self.coverage))
            .collect();
        Ok(Recording {
            source: self.source.ok_or(NothingIntact)?,
            process: self.process.clone(),
            catalog: self.catalog.clone(),
            duration,
            moments: moments.finish(),
            detail_from: self.detail_from,
            logs: self.logs.clone(),
            uses: self.uses.as_ref().map(|uses| Arc::new(self.close(uses, &flaws))),
            flaws,
            coverage: self.coverage.clone(),
            provenance: self.provenance.clone(),
            unfollowed_slabs,
            summary,
        })
    }

    fn close(&self, uses: &UseLog, flaws: &[Flaw]) -> UseLog {
        let has_failed = self.catalog.exit_code().or(self.catalog.fatal_signal()).is_some();
        let mut closed = uses.closed(has_failed || self.end.is_none());
        if flaws.iter().any(|flaw| {
            !matches!(flaw, Flaw::CutShort | Flaw::HistoryCoarsened | Flaw::StacksLeftOut | Flaw::Joined)
        }) {
            closed.give_up(Unlogged::Incomplete);
        }
        closed
    }

    fn apply(&mut self, run: EventRun, listener: &mut impl Listener) {
        // A write that was tried again can repeat a run.
        match self.tally.events().0.checked_sub(run.first.0) {
            Some(repeated) => {
                // Each is read where it lies, which saves a copy, and dropped while it is still in the cache.
                let mut events = run.events.into_iter();
                events.by_ref().take(repeated as usize).for_each(drop);
                while let Some(event) = events.as_slice().first() {
                    self.moments.before(event.time(), &self.tally);
                    listener.before(event, &self.tally);
                    let change = self.tally.apply(event);
                    self.moments.after(event, &self.tally);
                    listener.applied(event, &change, &self.tally);
                    if let Some(uses) = &mut self.uses {
                        uses.add(event, &change, &self.tally);
                    }
                    if let Event::Note(_, note) = event
                        && let Note::Telemetry(sample) = &**note
                    {
                        self.logs.entry(sample.device).or_default().add(self.tally.time(), sample);
                    }
                    events.next();
                }
            }
            None => self.is_past_a_gap = true,
        }
    }

    fn bridge_gap(&mut self, checkpoint: Checkpoint, listener: &mut impl Listener) {
        let missed = (checkpoint.summary.events - self.tally.events()).0;
        if std::mem::take(&mut self.awaits_base) {
            self.detail_from = Some(checkpoint.summary.time);
        } else {
            self.bridged_events = self.bridged_events.saturating_add(missed);
        }
        if missed > 0 {
            self.uses.iter_mut().for_each(|uses| uses.give_up(Unlogged::Incomplete));
            self.is_past_a_gap = false;
            let stale = std::mem::replace(&mut self.tally, Tally::restore(checkpoint));
            self.moments.catch_up(&self.tally);
            listener.restored(&stale, &self.tally);
        }
    }
}

impl Player for Replay {
    fn feed(&mut self, item: Item) {
        Self::feed(self, item);
    }

    fn position(&self) -> EventIndex {
        self.tally.events()
    }

    fn may_skip(&self, from: &Progress, to: &Progress, _total: EventIndex) -> bool {
        !self.awaits_base && !self.has_log_of_uses() && self.moments.can_do_without(from, to, &self.tally)
    }

    fn skip_to(&mut self, checkpoint: Checkpoint) -> bool {
        // A replay has no memory budget.
        let is_whole = checkpoint.summary.over_budget == OverBudget::default();
        if is_whole {
            self.tally = Tally::default();
            self.tally = Tally::restore(checkpoint);
            self.moments.catch_up(&self.tally);
        }
        is_whole
    }

    fn take_stretch(&mut self, is_forced: bool) -> Option<Stretch> {
        self.tally.take_stretch(is_forced)
    }
}

/// The tensors of a hook that stood down are not to be trusted. Returns the stacks of their slabs.
fn drop_unfollowed_heaps(summary: &mut Summary, catalog: &Catalog) -> BTreeMap<StackId, Framework> {
    let mut slabs = BTreeMap::new();
    summary.places.retain(|heap| {
        let Place::SubAllocator(id) = heap.place else { return true };
        let hook = Framework::with_heap(id).and_then(|(framework, _)| catalog.hook(framework));
        let Some(hook) = hook.filter(|hook| hook.problem.is_some()) else { return true };
        slabs.extend(heap.slabs.iter().flat_map(|slabs| &slabs.stacks).map(|stack| (*stack, hook.framework)));
        false
    });
    slabs
}
