//! Which streams are ordered after which frees. A pool may hand a freed block to another stream only
//! once that stream has waited for the free, or the host has.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::capture::identity;
use super::{Handle, Simulator, Stream};

/// A stream. `None` is the legacy one.
type Lane = Option<Handle>;
/// For each stream, the number of the last free there that something comes after.
type Position = BTreeMap<Lane, u64>;

#[derive(Clone, Copy)]
pub struct FreedBlock {
    pub pool: Handle,
    pub address: u64,
    pub size: u64,
}

#[derive(Default)]
pub struct Order {
    frees: u64,
    /// The frees on each stream that nothing has waited for, with their numbers. No list is empty.
    held: BTreeMap<Lane, VecDeque<(u64, FreedBlock)>>,
    streams: HashMap<Lane, Position>,
    events: HashMap<Handle, Position>,
    /// These do not wait for the legacy stream, and it does not wait for them.
    non_blocking: HashSet<Lane>,
}

impl Order {
    pub fn make_non_blocking(&mut self, stream: Handle) {
        self.non_blocking.insert(Some(stream));
    }

    pub fn record(&mut self, event: Handle, stream: Stream) {
        match self.position(stream) {
            position if position.is_empty() => self.events.remove(&event),
            position => self.events.insert(event, position),
        };
    }

    pub fn wait(&mut self, stream: Stream, event: Handle) {
        for (lane, number) in self.events.get(&event).into_iter().flatten() {
            let known = self.streams.entry(identity(stream)).or_default().entry(*lane).or_default();
            *known = (*known).max(*number);
        }
    }

    /// For a stream or an event that is destroyed.
    pub fn forget(&mut self, handle: Handle) {
        self.events.remove(&handle);
        self.streams.remove(&Some(handle));
        self.non_blocking.remove(&Some(handle));
    }

    pub(super) fn hold(&mut self, stream: Stream, block: FreedBlock) {
        self.frees += 1;
        self.held.entry(identity(stream)).or_default().push_back((self.frees, block));
    }

    /// What the next work on a stream comes after.
    fn position(&self, stream: Stream) -> Position {
        let own = identity(stream);
        let follows = |lane: Lane| {
            let are_blocking = [own, lane].iter().all(|lane| !self.non_blocking.contains(lane));
            lane == own || (own.is_none() || lane.is_none()) && are_blocking
        };
        let awaited = |lane: &Lane| {
            let followed = self.streams.iter().filter(|(follower, _)| follows(**follower));
            followed.filter_map(|(_, position)| position.get(lane).copied()).max()
        };
        let reached = |lane: &Lane| Some((*lane, if follows(*lane) { self.frees } else { awaited(lane)? }));
        self.held.keys().filter_map(reached).collect()
    }

    fn take_until(&mut self, position: &Position) -> Vec<FreedBlock> {
        let mut taken = Vec::new();
        self.held.retain(|lane, held| {
            let count =
                position.get(lane).map_or(0, |last| held.partition_point(|(number, _)| number <= last));
            taken.extend(held.drain(..count).map(|(_, block)| block));
            !held.is_empty()
        });
        taken
    }
}

impl Simulator {
    /// Makes reusable all that was freed ahead of the next work on a stream.
    pub fn complete_stream(&mut self, stream: Stream) {
        let freed = self.order.take_until(&self.order.position(stream));
        freed.into_iter().for_each(|block| self.vacate(block));
    }

    pub fn complete_event(&mut self, event: Handle) {
        let position = self.order.events.remove(&event).unwrap_or_default();
        self.order.take_until(&position).into_iter().for_each(|block| self.vacate(block));
    }

    /// The same for all that was freed into these pools.
    pub(super) fn complete_pools(&mut self, pools: &[Handle]) {
        let mut freed = Vec::new();
        self.order.held.retain(|_, held| {
            freed.extend(held.iter().map(|(_, block)| *block).filter(|block| pools.contains(&block.pool)));
            held.retain(|(_, block)| !pools.contains(&block.pool));
            !held.is_empty()
        });
        freed.into_iter().for_each(|block| self.vacate(block));
    }
}
