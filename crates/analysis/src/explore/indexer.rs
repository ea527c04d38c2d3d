//! Builds the tracks as a replay goes. The tally says which block each event began or ended.

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{Call, Event, Nanos, Note, Place};
use vramtrace_tally::{Block, BlockNumber, Change, Tally};

use super::pages::Pages;
use super::track::{Origin, Track};
use crate::replay::Listener;
use crate::walk::is_memory;

/// About 12 GiB. Beyond it, the older events are let go as if they had rolled off.
const MAX_BLOCKS: usize = 1 << 28;

#[derive(Clone, Default)]
pub(super) struct Index {
    pub tracks: BTreeMap<Place, Track>,
    pub marks: Pages<(Nanos, String)>,
    /// The tracks are right from this time on.
    pub exact_from: Nanos,
}

#[derive(Default)]
pub(super) struct Indexer {
    pub index: Index,
    origins: HashMap<(Place, Origin), u32>,
    /// Those begun since `exact_from`.
    blocks: usize,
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

    /// Lets go of all history, and keeps what is live.
    fn start_from(&mut self, tally: &Tally) {
        *self = Self::default();
        self.index.exact_from = tally.time();
        let mut live: Vec<_> = tally.numbered_blocks().collect();
        live.sort_by_key(|block| block.number);
        for Block { call, number } in live {
            self.allocate(&call, number, call.time.min(tally.time()));
        }
    }
}

impl Listener for Indexer {
    #[inline]
    fn applied(&mut self, event: &Event, change: &Change, tally: &Tally) {
        let time = tally.time();
        match (event, change) {
            (Event::Allocation(call), Change::Began { number, replaced }) => {
                replaced.iter().for_each(|lost| self.free(lost, &Call::default(), time));
                self.allocate(call, *number, time);
                self.blocks += 1;
                if self.blocks > MAX_BLOCKS {
                    self.start_from(tally);
                }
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
        self.start_from(tally);
    }
}
