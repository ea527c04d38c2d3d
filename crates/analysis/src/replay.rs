//! Runs the tally over a snapshot's chunks, and keeps track of what is missing.

use vramtrace_format::{
    Bytes, Checkpoint, Chunk, Clock, End, Event, EventRun, Import, Item, Nanos, Note, Place, Process, Source,
    State, Summary,
};
use vramtrace_tally::Tally;

use crate::log::Logs;
use crate::moments::Moments;
use crate::{Catalog, Flaw, When};

/// A recording that has been read, as far as it goes.
pub struct Recording {
    pub source: Source,
    pub process: Option<Process>,
    pub catalog: Catalog,
    pub summary: Summary,
    /// How much of the run the figures cover.
    pub duration: Nanos,
    pub flaws: Vec<Flaw>,
    /// The states that were asked for, in that order, as far as the recording has them.
    pub moments: Vec<(When, State)>,
    /// The events until then have rolled off. The figures still cover them.
    pub detail_from: Option<Nanos>,
    /// Empty unless it is a monitor's.
    pub logs: Logs,
    /// `None` for a snapshot of vramtrace's own.
    pub import: Option<Import>,
    pub clock: Clock,
}

impl Recording {
    /// When it began, if the file says so.
    pub fn started_unix_ns(&self) -> Option<u64> {
        self.process.as_ref().map(|process| process.started_unix_ns).filter(|start| *start > 0)
    }

    pub fn extent(&self) -> Option<crate::job::Extent> {
        Some((self.started_unix_ns()?, self.duration))
    }

    /// The time of the last allocation, in any place.
    pub(crate) fn busy_until(&self) -> Nanos {
        let stacks = self.summary.places.iter().flat_map(|place| &place.stacks);
        stacks.map(|stack| stack.last_allocation).max().unwrap_or_default()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the snapshot is cut off or corrupt right after its header: nothing can be saved")]
pub struct NothingIntact;

/// Hears what a replay does to its tally.
pub(crate) trait Listener {
    fn applied(&mut self, _event: &Event, _tally: &Tally) {}
    /// The tally has jumped to a checkpoint.
    fn restored(&mut self, _tally: &Tally) {}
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
    moments: Moments,
    logs: Logs,
    import: Option<Import>,
}

impl Replay {
    /// Also keeps the state of the run at each of `wanted`.
    pub fn with_moments(wanted: impl IntoIterator<Item = When>) -> Self {
        Self { moments: Moments::new(wanted), ..Self::default() }
    }

    pub fn feed(&mut self, item: Item) {
        self.feed_with(item, &mut ());
    }

    pub(crate) fn catalog_mut(&mut self) -> &mut Catalog {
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
            Item::Import(import) => return self.import = Some(import),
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
                self.flaws.extend(
                    definitions.unhooked_functions.drain(..).map(|function| Flaw::Unhooked { function }),
                );
                self.flaws.extend(
                    definitions.unserved_functions.drain(..).map(|function| Flaw::Unserved { function }),
                );
                self.catalog.define(definitions);
            }
            Chunk::Names(names) => self.catalog.add_names(names.addresses),
            Chunk::Events(run) => self.apply(run, listener),
            Chunk::Trimmed(_) => {
                self.awaits_base = true;
                self.moments.keep_times_before(Nanos(1), &self.tally);
            }
            Chunk::Checkpoint(checkpoint) => self.bridge_gap(checkpoint, listener),
            Chunk::End(end) => self.end = Some(end),
        }
    }

    /// What has been fed so far.
    pub fn recording(&self) -> Result<Recording, NothingIntact> {
        let summary = self.tally.summary();
        let reached_end = self.end.filter(|end| end.events <= summary.events);
        let duration = reached_end.map_or(summary.time, |end| end.time.max(summary.time));
        let mut moments = self.moments.clone();
        moments.keep_times_before(duration + Nanos(1), &self.tally);
        let total = |count: fn(&vramtrace_format::PlaceSummary) -> u64| {
            // What a sub-allocator reports amiss is said in its own section.
            let of_driver =
                summary.places.iter().filter(|place| !matches!(place.place, Place::SubAllocator(_)));
            Some(of_driver.map(count).fold(0, u64::saturating_add)).filter(|total| *total > 0)
        };
        let found = [
            self.end.is_none().then_some(Flaw::CutShort),
            (self.damaged.0 > 0).then_some(Flaw::Damaged { bytes: self.damaged }),
            (self.bridged_events > 0).then_some(Flaw::EventsBridged { count: self.bridged_events }),
            (self.is_past_a_gap || self.awaits_base || self.end != reached_end)
                .then_some(Flaw::EventsAfterGapIgnored),
            total(|place| place.unmatched_frees).map(|count| Flaw::UnmatchedFrees { count }),
            total(|place| place.unmatched_allocations).map(|count| Flaw::UnmatchedAllocations { count }),
        ];
        Ok(Recording {
            source: self.source.ok_or(NothingIntact)?,
            process: self.process.clone(),
            catalog: self.catalog.clone(),
            duration,
            moments: moments.finish(),
            detail_from: self.detail_from,
            logs: self.logs.clone(),
            flaws: self
                .flaws
                .iter()
                .cloned()
                .chain(found.into_iter().flatten())
                .chain(self.import.iter().flat_map(Flaw::of_import))
                .collect(),
            clock: self.import.as_ref().map(|import| import.clock).unwrap_or_default(),
            import: self.import.clone(),
            summary,
        })
    }

    fn apply(&mut self, run: EventRun, listener: &mut impl Listener) {
        // A write that was tried again can repeat a run.
        match self.tally.events().0.checked_sub(run.first.0) {
            Some(repeated) => {
                // Each is dropped while it is still in the cache.
                for event in run.events.into_iter().skip(repeated as usize) {
                    self.moments.pass(&event, &mut self.tally);
                    listener.applied(&event, &self.tally);
                    if let Event::Note(_, note) = &event
                        && let Note::Telemetry(sample) = &**note
                    {
                        self.logs.entry(sample.device).or_default().add(self.tally.time(), sample);
                    }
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
            self.is_past_a_gap = false;
            self.moments.catch_up(&checkpoint.summary.marks);
            self.tally = Tally::restore(checkpoint);
            listener.restored(&self.tally);
        }
    }
}
