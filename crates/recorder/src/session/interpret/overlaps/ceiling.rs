//! The most that a heap can have held: each block counts from when its allocation began until its free
//! returned.
//!
//! That level is highest just before a free returns, or now. An allocation raises it back to when the call
//! began, so a past high point matters only while no later one is as high.

use std::collections::VecDeque;

use vramtrace_format::{Call, ThreadId};

use crate::session::intake::{Moment, Position};

/// Beyond this many, the older crests are merged, which can only raise the bound.
const MAX_CRESTS: usize = 1 << 10;

#[derive(Default)]
pub struct Ceiling {
    level: u64,
    /// Each is later and lower than the one before.
    crests: Vec<Crest>,
    /// The frees that had not returned by the latest entry, in the order in which they did.
    in_driver: VecDeque<(Free, u64)>,
    /// The last free to have returned.
    latest: Option<Free>,
    /// What the entry at this position has freed before it allocated, as a graph's launch may.
    given_back: (Position, u64),
}

#[derive(Clone, Copy, PartialEq)]
struct Free {
    position: Position,
    thread: ThreadId,
    /// It returned before this position was taken.
    returned: Position,
}

/// The level just before a free returned.
#[derive(Clone, Copy)]
struct Crest {
    level: u64,
    free: Free,
    /// No other free is known to have returned between the same two entries before it.
    is_first: bool,
}

impl Crest {
    #[inline(always)]
    fn is_before(&self, began: Moment, thread: ThreadId) -> bool {
        let Free { position, returned, .. } = self.free;
        let is_followed = self.is_first && (position == began.after_free || self.free.thread == thread);
        returned < began.next || returned == began.next && is_followed
    }
}

impl Ceiling {
    pub fn highest(&self) -> u64 {
        self.crests.first().map_or(self.level, |crest| crest.level.max(self.level))
    }

    #[inline(always)]
    pub fn allocate(&mut self, call: &Call, began: Moment, position: Position) {
        if !self.in_driver.is_empty() {
            self.advance(position);
        }
        let size = call.size.0;
        if self.crests.last().is_some_and(|crest| !crest.is_before(began, call.thread)) {
            self.raise_since(began, call, position);
        }
        self.level = self.level.saturating_add(size);
    }

    /// A free that has `returned` no later than its `position` is a part of that entry's call, or is proved by it.
    #[inline(always)]
    pub fn free(&mut self, call: &Call, position: Position, returned: Position) {
        let free = Free { position, thread: call.thread, returned: returned.max(position) };
        if returned <= position {
            let earlier = if self.given_back.0 == position { self.given_back.1 } else { 0 };
            self.given_back = (position, earlier.saturating_add(call.size.0));
        }
        if self.in_driver.is_empty() && free.returned <= position.following() {
            self.fall(free, call.size.0);
        } else {
            self.fall_later(call, position, free.returned);
        }
    }

    #[inline(never)]
    fn fall_later(&mut self, call: &Call, position: Position, returned: Position) {
        let (free, size) = (Free { position, thread: call.thread, returned }, call.size.0);
        self.advance(position);
        let index = self.in_driver.partition_point(|(other, _)| other.returned <= free.returned);
        self.in_driver.insert(index, (free, size));
    }

    #[inline(never)]
    fn advance(&mut self, position: Position) {
        while let Some(&(free, size)) = self.in_driver.front().filter(|(free, _)| free.returned <= position) {
            self.in_driver.pop_front();
            self.fall(free, size);
        }
    }

    #[inline(always)]
    fn fall(&mut self, free: Free, size: u64) {
        let previous = self.latest.replace(free);
        // The blocks that one call frees all go at one crest.
        if previous != Some(free) || free.returned == free.position {
            while self.crests.pop_if(|crest| crest.level <= self.level).is_some() {}
            if self.crests.len() == MAX_CRESTS {
                self.merge_older_crests();
            }
            let is_first = previous.is_none_or(|previous| previous.returned != free.returned);
            self.crests.push(Crest { level: self.level, free, is_first });
        }
        self.level = self.level.saturating_sub(size);
    }

    #[inline(never)]
    fn raise_since(&mut self, began: Moment, call: &Call, position: Position) {
        let reused = if self.given_back.0 == position { self.given_back.1.min(call.size.0) } else { 0 };
        self.given_back.1 -= reused;
        let first = self.crests.partition_point(|crest| crest.is_before(began, call.thread));
        for crest in &mut self.crests[first..] {
            crest.level = crest.level.saturating_add(call.size.0 - reused);
        }
        let risen = self.crests[first].level;
        let higher = self.crests[..first].partition_point(|crest| crest.level > risen);
        self.crests.drain(higher..first);
    }

    /// Each pair becomes one crest, as high as the first and as late as the second.
    #[cold]
    fn merge_older_crests(&mut self) {
        for pair in 0..MAX_CRESTS / 4 {
            let (level, free) = (self.crests[2 * pair].level, self.crests[2 * pair + 1].free);
            self.crests[pair] = Crest { level, free, is_first: false };
        }
        self.crests.drain(MAX_CRESTS / 4..MAX_CRESTS / 2);
    }
}
