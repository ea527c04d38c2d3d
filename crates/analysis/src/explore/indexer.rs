//! Builds the tracks as a replay goes. The tally says which block each event began or ended.

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{Call, Event, HeapFact, Nanos, Note, Place};
use vramtrace_tally::{Block, BlockNumber, Change, Tally};

use super::Period;
use super::pages::Pages;
use super::track::{Origin, Track};
use crate::replay::Listener;
use crate::walk::is_memory;

#[derive(Clone, Default)]
pub(super) struct Index {
    pub tracks: BTreeMap<Place, Track>,
    pub marks: Pages<(Nanos, String)>,
    /// The tracks are right from this time on.
    pub exact_from: Nanos,
    /// `None` if they are right until the end.
    pub exact_until: Option<Nanos>,
    /// For a part of a large file: the period that was asked for, and a range whose fullest moment is in it.
    pub asked: Option<Period>,
    pub has_peak_of: Option<(Place, Period)>,
}

impl Index {
    /// For a large file, before any part of it has been decoded.
    pub fn of_nothing() -> Self {
        Self { exact_from: Nanos(u64::MAX), ..Self::default() }
    }

    pub fn exact(&self) -> Period {
        Period { from: self.exact_from, to: self.exact_until.unwrap_or(Nanos(u64::MAX)) }
    }

    /// Whether decoding `period` would bring nothing new.
    pub fn serves(&self, period: Period) -> bool {
        self.asked.is_some_and(|asked| asked.covers(period))
    }
}

#[derive(Default)]
pub(super) struct Indexer {
    pub index: Index,
    origins: HashMap<(Place, Origin), u32>,
}

impl Indexer {
    #[inline]
    fn allocate(&mut self, call: &Call, number: BlockNumber, time: Nanos) {
        if is_memory(call.place) {
            let (track, origin) = self.track_and_origin(call.place, call);
            track.allocate(call, number, origin, time);
        }
    }

    #[inline]
    fn free(&mut self, block: &Block, free: &Call, time: Nanos) {
        if is_memory(block.call.place) {
            let (track, origin) = self.track_and_origin(block.call.place, free);
            track.free(block.number, origin, time);
        }
    }

    #[inline]
    fn track_and_origin(&mut self, place: Place, call: &Call) -> (&mut Track, u32) {
        let (track, origin) = (self.index.tracks.entry(place).or_default(), Origin::of(call));
        let number = *self.origins.entry((place, origin)).or_insert_with(|| {
            track.origins.push(origin);
            track.origins.len() as u32 - 1
        });
        (track, number)
    }

    fn note_slab(&mut self, note: &Note, time: Nanos) {
        let Note::Heap { place, fact } = *note else { return };
        let (slab, is_taken) = match fact {
            HeapFact::SlabTaken(slab) | HeapFact::SegmentReserved(slab) => (slab, true),
            HeapFact::SlabReturned(slab) | HeapFact::SegmentReleased(slab) => (slab, false),
            _ => return,
        };
        self.index.tracks.entry(place).or_default().slabs.push((time, slab, is_taken));
    }

    pub fn change_count(&self) -> u64 {
        self.index.tracks.values().map(|track| track.changes.len() as u64).sum()
    }

    /// With what is live, and no history.
    pub fn starting_from(tally: &Tally) -> Self {
        let mut indexer = Self::default();
        indexer.index.exact_from = tally.time();
        for heap in tally.places() {
            for slab in heap.slabs().into_iter().flat_map(|slabs| slabs.live()) {
                indexer.index.tracks.entry(heap.place()).or_default().slabs.push((tally.time(), *slab, true));
            }
        }
        let mut live: Vec<_> = tally.numbered_blocks().collect();
        live.sort_by_key(|block| block.number);
        for Block { call, number } in live {
            indexer.allocate(&call, number, call.time.min(tally.time()));
        }
        indexer
    }
}

impl Listener for Option<Indexer> {
    #[inline]
    fn applied(&mut self, event: &Event, change: &Change, tally: &Tally) {
        self.iter_mut().for_each(|indexer| indexer.applied(event, change, tally));
    }

    fn restored(&mut self, stale: &Tally, tally: &Tally) {
        self.iter_mut().for_each(|indexer| indexer.restored(stale, tally));
    }
}

impl Listener for Indexer {
    #[inline]
    fn applied(&mut self, event: &Event, change: &Change, tally: &Tally) {
        let time = tally.time();
        if let Event::Note(_, note) = event {
            self.note_slab(note, time);
        }
        match (event, change) {
            (Event::Allocation(call), Change::Began { number, replaced }) => {
                replaced.iter().for_each(|lost| self.free(lost, &Call::default(), time));
                self.allocate(call, *number, time);
            }
            (Event::Free(call), Change::Ended(block)) => self.free(block, call, time),
            (Event::Allocation(call), Change::Refused { .. }) if is_memory(call.place) => {
                self.index.tracks.entry(call.place).or_default().failures.push(time)
            }
            (_, Change::Read(place)) => {
                if let Some(reading) = tally.latest_reading(*place) {
                    self.index.tracks.entry(*place).or_default().readings.push(*reading);
                }
            }
            (Event::Note(_, note), _) => {
                if let Note::Mark { name } = &**note {
                    self.index.marks.push((time, name.clone()));
                }
            }
            _ => {}
        }
    }

    fn restored(&mut self, _: &Tally, tally: &Tally) {
        *self = Self::starting_from(tally);
    }
}
