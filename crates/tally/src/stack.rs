//! The figures of the blocks that one stack allocated in one place.

use std::collections::BTreeMap;

use vramtrace_format::{Call, Ending, Holding, Lifetime, Nanos, StackId, StackSummary, StepId, TagSetId};

use crate::levels;

const MAX_FREEING_STACKS: usize = 4;

pub struct StackTally {
    /// Its `lifetimes` stay empty.
    figures: StackSummary,
    /// The share of the peak is brought up to date only when the stack is next touched. If that
    /// has not happened since the latest peak, its share is what it holds now.
    peak_number: u64,
    /// Its live blocks that have tags, sorted by their set.
    tagged: Vec<(TagSetId, Holding)>,
    /// By window of birth, ending and tags.
    ended: BTreeMap<(u8, Ending, TagSetId), Holding>,
}

impl StackTally {
    pub fn new(stack: StackId, peak_number: u64) -> Self {
        Self {
            figures: StackSummary { stack, ..StackSummary::default() },
            peak_number,
            tagged: Vec::new(),
            ended: BTreeMap::new(),
        }
    }

    pub fn restore(mut figures: StackSummary) -> Self {
        let lifetimes = std::mem::take(&mut figures.lifetimes).into_iter();
        let ended =
            lifetimes.filter_map(|life| Some(((life.born, life.ended?, life.tags), life.blocks))).collect();
        Self { figures, peak_number: 0, tagged: Vec::new(), ended }
    }

    pub fn stack(&self) -> StackId {
        self.figures.stack
    }

    pub fn live(&self) -> Holding {
        self.figures.live
    }

    pub fn entries(&self) -> usize {
        1 + self.figures.levels.len() + self.figures.tagged_at_peak.len() + self.ended.len()
    }

    /// To be called before the live bytes change.
    pub fn catch_up(&mut self, peak_number: u64) {
        if std::mem::replace(&mut self.peak_number, peak_number) != peak_number {
            self.figures.at_peak = self.figures.live;
            self.figures.tagged_at_peak.clone_from(&self.tagged);
        }
    }

    pub fn add_tagged(&mut self, block: &Call) {
        match self.tagged.binary_search_by_key(&block.tags, |(set, _)| *set) {
            Ok(index) => self.tagged[index].1 += Holding::block(block.size),
            Err(_) if block.tags == TagSetId::NONE => {}
            Err(index) => self.tagged.insert(index, (block.tags, Holding::block(block.size))),
        }
    }

    pub fn allocate(&mut self, call: &Call, window: u8, time: Nanos, tick: u64) {
        let block = Holding::block(call.size);
        if self.figures.allocated.count == 0 {
            (self.figures.first_allocation, self.figures.first_tick) = (time, tick);
        }
        self.figures.allocated += block;
        self.figures.within_steps =
            self.figures.within_steps.saturating_add((call.step != StepId::NONE).into());
        (self.figures.last_allocation, self.figures.last_tick) = (time, tick);
        if call.known_size().is_none() {
            self.figures.unsized_blocks = self.figures.unsized_blocks.saturating_add(1);
        }
        self.add_tagged(call);
        self.change_level(window, |live| *live += block);
        self.figures.most = self.figures.most.max(self.figures.live.bytes);
    }

    /// One of its blocks has outlived all the steps that it was allocated in.
    pub fn escape(&mut self) {
        self.figures.within_steps = self.figures.within_steps.saturating_sub(1);
    }

    pub fn free(&mut self, allocation: &Call, born: u8, ending: Ending) {
        let block = Holding::block(allocation.size);
        self.change_level(ending.window, |live| *live -= block);
        self.remember_ending(block, born, ending, allocation.tags);
        if let Ok(index) = self.tagged.binary_search_by_key(&allocation.tags, |(set, _)| *set) {
            self.tagged[index].1 -= block;
            if self.tagged[index].1.count == 0 {
                self.tagged.remove(index);
            }
        }
        let freed_by = &mut self.figures.freed_by;
        match freed_by.iter().position(|(stack, _)| *stack == ending.stack) {
            Some(index) => freed_by[index].1 = freed_by[index].1.saturating_add(1),
            None if freed_by.len() < MAX_FREEING_STACKS => freed_by.push((ending.stack, 1)),
            None => {}
        }
    }

    pub fn halve_windows(&mut self) {
        levels::halve_windows(&mut self.figures.levels);
        for ((born, ending, tags), blocks) in std::mem::take(&mut self.ended) {
            self.remember_ending(blocks, born / 2, Ending { window: ending.window / 2, ..ending }, tags);
        }
    }

    /// `live` is its live blocks.
    pub fn summary(&self, peak_number: u64, live: impl Iterator<Item = Lifetime>) -> StackSummary {
        let ended = self.ended.iter().map(|(&(born, ending, tags), &blocks)| Lifetime {
            born,
            ended: Some(ending),
            blocks,
            tags,
        });
        let mut figures = StackSummary { lifetimes: ended.chain(live).collect(), ..self.figures.clone() };
        if self.peak_number != peak_number {
            (figures.at_peak, figures.tagged_at_peak) = (figures.live, self.tagged.clone());
        }
        figures
    }

    #[inline]
    fn remember_ending(&mut self, blocks: Holding, born: u8, ending: Ending, tags: TagSetId) {
        if ending.window.saturating_sub(born) >= 2 {
            *self.ended.entry((born, ending, tags)).or_default() += blocks;
        }
    }

    fn change_level(&mut self, window: u8, change: impl FnOnce(&mut Holding)) {
        levels::change(
            &mut self.figures.levels,
            &mut self.figures.live,
            self.figures.allocated,
            window,
            change,
        );
    }
}
