//! Who held a place's memory when it was fullest since some moment.

use foldhash::HashMap;
use vramtrace_format::{Bytes, Nanos, StackId};

use crate::stacks::Stacks;

/// The holders are worked out after this many changes, or twice as many as there are stacks.
const MIN_JOURNAL_LENGTH: usize = 4096;

#[derive(Default)]
pub struct FullestTally {
    pub level: Bytes,
    pub time: Nanos,
    /// What each call has added since, with wrapping arithmetic. Most highs are passed before anybody asks.
    journal: Vec<(StackId, u64)>,
    holders: Option<Vec<(StackId, Bytes)>>,
}

impl FullestTally {
    #[inline(always)]
    pub fn restart(&mut self, level: Bytes, time: Nanos) {
        (self.level, self.time, self.holders) = (level, time, None);
        self.journal.clear();
    }

    /// `stacks` have the change already, and `live` is their sum.
    #[inline(always)]
    pub fn change(&mut self, stack: StackId, added: u64, live: Bytes, time: Nanos, stacks: &Stacks) {
        if live > self.level {
            self.restart(live, time);
        } else if self.holders.is_none() {
            self.journal.push((stack, added));
            if self.journal.len() >= MIN_JOURNAL_LENGTH.max(2 * stacks.all.len()) {
                self.holders = Some(self.take_holders(stacks));
            }
        }
    }

    /// To be followed by a restart.
    #[cold]
    pub fn take_holders(&mut self, stacks: &Stacks) -> Vec<(StackId, Bytes)> {
        self.holders.take().unwrap_or_else(|| {
            let mut added = HashMap::<StackId, u64>::default();
            for (stack, change) in self.journal.drain(..) {
                let sum = added.entry(stack).or_default();
                *sum = sum.wrapping_add(change);
            }
            let then = |stack, now: Bytes| Bytes(now.0.wrapping_sub(added.get(&stack).copied().unwrap_or(0)));
            stacks
                .holders()
                .map(|(stack, now)| (stack, then(stack, now.bytes)))
                .filter(|(_, held)| held.0 > 0)
                .collect()
        })
    }
}
