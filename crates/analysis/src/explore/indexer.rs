//! Builds the tracks as a replay goes.

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{Address, Call, Event, Nanos, Note, Place, StackId};
use vramtrace_tally::Tally;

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
    live: HashMap<Address, (Place, u32)>,
    origins: HashMap<(Place, Origin), u32>,
}

impl Indexer {
    #[inline]
    fn allocate(&mut self, call: &Call, time: Nanos) {
        if self.live.contains_key(&call.address) {
            self.free(&Call { address: call.address, stack: StackId::UNKNOWN, ..Call::default() }, time);
        }
        let (track, origin) = self.track_and_origin(call.place, call);
        let block = track.allocate(call, origin, time);
        self.live.insert(call.address, (call.place, block));
    }

    #[inline]
    fn free(&mut self, call: &Call, time: Nanos) {
        if let Some((place, block)) = self.live.remove(&call.address) {
            let (track, origin) = self.track_and_origin(place, call);
            track.free(block, origin, time);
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
}

impl Listener for Indexer {
    #[inline]
    fn applied(&mut self, event: &Event, tally: &Tally) {
        let time = tally.time();
        match event {
            Event::Allocation(call) if is_memory(call) && call.result.succeeded() => {
                self.allocate(call, time)
            }
            Event::Allocation(call) if is_memory(call) => {
                self.index.tracks.entry(call.place).or_default().failures.push(time)
            }
            Event::Free(call) if call.result.succeeded() && call.address.0 != 0 => self.free(call, time),
            Event::Note(_, note) => match &**note {
                Note::Mark { name } => self.index.marks.push((time, name.clone())),
                Note::DeviceSample(sample) => {
                    let is_new = |reading: &&vramtrace_format::Reading| {
                        (reading.sample.device, reading.time) == (sample.device, time)
                    };
                    if let Some(reading) = tally.latest_readings().find(is_new) {
                        self.index
                            .tracks
                            .entry(Place::Device(sample.device))
                            .or_default()
                            .readings
                            .push(*reading);
                    }
                    if self.index.tracks.values().map(|track| track.blocks.len()).sum::<usize>() > MAX_BLOCKS
                    {
                        self.restored(tally);
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn restored(&mut self, tally: &Tally) {
        *self = Self::default();
        self.index.exact_from = tally.time();
        let mut live: Vec<_> = tally.blocks().filter(|block| is_memory(block)).collect();
        live.sort_by_key(|block| (block.time, block.address));
        live.into_iter().for_each(|block| self.allocate(block, block.time.min(tally.time())));
    }
}
