//! The figures of the blocks that one stack allocated in one place.

use std::collections::BTreeMap;

use vramtrace_format::{Ending, Holding, Level, Lifetime, Nanos, StackId, StackSummary};

const MAX_FREEING_STACKS: usize = 4;

pub struct StackTally {
    /// Its `lifetimes` stay empty.
    figures: StackSummary,
    /// The share of the peak is brought up to date only when the stack is next touched. If that
    /// has not happened since the latest peak, its share is what it holds now.
    peak_number: u64,
    /// By window of birth and by ending.
    ended: BTreeMap<(u8, Ending), Holding>,
}

impl StackTally {
    pub fn new(stack: StackId, peak_number: u64) -> Self {
        Self {
            figures: StackSummary { stack, ..StackSummary::default() },
            peak_number,
            ended: BTreeMap::new(),
        }
    }

    pub fn restore(mut figures: StackSummary) -> Self {
        let lifetimes = std::mem::take(&mut figures.lifetimes).into_iter();
        let ended = lifetimes.filter_map(|life| Some(((life.born, life.ended?), life.blocks))).collect();
        Self { figures, peak_number: 0, ended }
    }

    pub fn live(&self) -> Holding {
        self.figures.live
    }

    pub fn entries(&self) -> usize {
        1 + self.figures.levels.len() + self.ended.len()
    }

    /// To be called before the live bytes change.
    pub fn catch_up(&mut self, peak_number: u64) {
        self.figures.at_peak = self.share_of(peak_number);
        self.peak_number = peak_number;
    }

    pub fn allocate(&mut self, block: Holding, window: u8, time: Nanos) {
        self.figures.allocated += block;
        self.figures.last_allocation = time;
        self.change_level(window, |live| *live += block);
        self.figures.most = self.figures.most.max(self.figures.live.bytes);
    }

    pub fn free(&mut self, block: Holding, born: u8, ending: Ending) {
        self.change_level(ending.window, |live| *live -= block);
        self.remember_ending(block, born, ending);
        let freed_by = &mut self.figures.freed_by;
        match freed_by.iter().position(|(stack, _)| *stack == ending.stack) {
            Some(index) => freed_by[index].1 = freed_by[index].1.saturating_add(1),
            None if freed_by.len() < MAX_FREEING_STACKS => freed_by.push((ending.stack, 1)),
            None => {}
        }
    }

    pub fn halve_windows(&mut self) {
        let levels = &mut self.figures.levels;
        levels.iter_mut().for_each(|level| level.window /= 2);
        levels.dedup_by(|later, earlier| {
            let merges = later.window == earlier.window;
            if merges {
                (earlier.low, earlier.last) = (lower(earlier.low, later.low), later.last);
            }
            merges
        });
        for ((born, ending), blocks) in std::mem::take(&mut self.ended) {
            self.remember_ending(blocks, born / 2, Ending { window: ending.window / 2, ..ending });
        }
    }

    /// `live` is its live blocks by window of birth.
    pub fn summary(&self, peak_number: u64, live: impl Iterator<Item = (u8, Holding)>) -> StackSummary {
        let ended = self.ended.iter().map(|((born, ending), blocks)| (*born, Some(*ending), *blocks));
        let all = ended.chain(live.map(|(born, blocks)| (born, None, blocks)));
        StackSummary {
            at_peak: self.share_of(peak_number),
            lifetimes: all.map(|(born, ended, blocks)| Lifetime { born, ended, blocks }).collect(),
            ..self.figures.clone()
        }
    }

    fn share_of(&self, peak_number: u64) -> Holding {
        if self.peak_number == peak_number { self.figures.at_peak } else { self.figures.live }
    }

    fn remember_ending(&mut self, blocks: Holding, born: u8, ending: Ending) {
        if ending.window.saturating_sub(born) >= 2 {
            *self.ended.entry((born, ending)).or_default() += blocks;
        }
    }

    fn change_level(&mut self, window: u8, change: impl FnOnce(&mut Holding)) {
        let StackSummary { levels, live, .. } = &mut self.figures;
        if levels.last().is_none_or(|level| level.window != window) {
            // Most stacks only churn. A window that ended as it began, and no lower, says nothing.
            let before = levels.iter().nth_back(1).map_or(Holding::default(), |level| level.last);
            levels.pop_if(|level| level.low == before && level.last == before);
            levels.push(Level { window, low: *live, last: *live });
        }
        change(live);
        if let Some(level) = levels.last_mut() {
            (level.low, level.last) = (lower(level.low, *live), *live);
        }
    }
}

fn lower(first: Holding, second: Holding) -> Holding {
    if second.bytes < first.bytes { second } else { first }
}
