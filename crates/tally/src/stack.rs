//! The figures of the blocks that one stack allocated in one place.

use std::collections::BTreeMap;

use vramtrace_format::{
    Bytes, Call, Ending, Holding, Level, Lifetime, Nanos, StackId, StackSummary, StepId, TagSetId,
};

use crate::levels;

const MAX_FREEING_STACKS: usize = 4;

/// What every event changes, in two cache lines.
#[repr(C, align(128))]
pub struct StackTally {
    live: Holding,
    allocated: Holding,
    most: Bytes,
    last_allocation: Nanos,
    last_tick: u64,
    within_steps: u64,
    /// The share of the peak is brought up to date only when the stack is next touched. If that
    /// has not happened since the latest peak, its share is what it holds now.
    peak_number: u64,
    stack: StackId,
    /// That of its last level, if `low` has taken over from that level.
    window: Option<u8>,
    low: Holding,
    /// The stack of the latest frees, and how many of them `freed_by` lacks.
    freeing_stack: StackId,
    frees: u64,
    rest: Box<Rest>,
}

const _: () = assert!(size_of::<StackTally>() == 128);

#[derive(Default)]
struct Rest {
    /// Its `lifetimes` stay empty, and the fields that `StackTally` has are out of date.
    figures: StackSummary,
    /// Its live blocks that have tags, sorted by their set.
    tagged: Vec<(TagSetId, Holding)>,
    /// By window of birth, ending and tags.
    ended: BTreeMap<(u8, Ending, TagSetId), Holding>,
}

impl StackTally {
    pub fn new(stack: StackId, peak_number: u64) -> Self {
        Self { peak_number, ..Self::restore(StackSummary { stack, ..StackSummary::default() }) }
    }

    pub fn restore(mut figures: StackSummary) -> Self {
        let lifetimes = std::mem::take(&mut figures.lifetimes).into_iter();
        let ended =
            lifetimes.filter_map(|life| Some(((life.born, life.ended?, life.tags), life.blocks))).collect();
        let StackSummary { stack, live, allocated, most, last_allocation, last_tick, within_steps, .. } =
            figures;
        Self {
            stack,
            live,
            allocated,
            most,
            last_allocation,
            last_tick,
            within_steps,
            peak_number: 0,
            window: None,
            low: Holding::default(),
            freeing_stack: StackId::UNKNOWN,
            frees: 0,
            rest: Box::new(Rest { figures, tagged: Vec::new(), ended }),
        }
    }

    pub fn stack(&self) -> StackId {
        self.stack
    }

    pub fn live(&self) -> Holding {
        self.live
    }

    pub fn entries(&self) -> usize {
        let Rest { figures, ended, .. } = &*self.rest;
        1 + figures.levels.len() + figures.tagged_at_peak.len() + ended.len()
    }

    /// To be called before the live bytes change.
    #[inline(always)]
    pub fn catch_up(&mut self, peak_number: u64, window: u8) {
        if self.peak_number != peak_number {
            self.keep_as_peak(peak_number);
        }
        if self.window != Some(window) {
            self.enter(window);
        }
    }

    #[inline(never)]
    pub fn add_tagged(&mut self, block: &Call) {
        let tagged = &mut self.rest.tagged;
        match tagged.binary_search_by_key(&block.tags, |(set, _)| *set) {
            Ok(index) => tagged[index].1 += Holding::block(block.size),
            Err(_) if block.tags == TagSetId::NONE => {}
            Err(index) => tagged.insert(index, (block.tags, Holding::block(block.size))),
        }
    }

    #[inline(always)]
    pub fn allocate(&mut self, call: &Call, time: Nanos, tick: u64) {
        if self.allocated.count == 0 {
            (self.rest.figures.first_allocation, self.rest.figures.first_tick) = (time, tick);
        }
        if call.step != StepId::NONE {
            self.within_steps = self.within_steps.saturating_add(1);
        }
        if call.known_size().is_none() {
            self.rest.figures.unsized_blocks = self.rest.figures.unsized_blocks.saturating_add(1);
        }
        if call.tags != TagSetId::NONE {
            self.add_tagged(call);
        }
        self.allocated += Holding::block(call.size);
        self.live += Holding::block(call.size);
        self.most = self.most.max(self.live.bytes);
        (self.last_allocation, self.last_tick) = (time, tick);
    }

    /// One of its blocks has outlived all the steps that it was allocated in.
    pub fn escape(&mut self) {
        self.within_steps = self.within_steps.saturating_sub(1);
    }

    #[inline(always)]
    pub fn free(&mut self, allocation: &Call, born: u8, ending: Ending) {
        let block = Holding::block(allocation.size);
        self.live -= block;
        self.low = levels::lower(self.low, self.live);
        self.remember_ending(block, born, ending, allocation.tags);
        if allocation.tags != TagSetId::NONE {
            self.remove_tagged(allocation.tags, block);
        }
        if self.freeing_stack != ending.stack {
            count_frees(&mut self.rest.figures, self.freeing_stack, self.frees);
            (self.freeing_stack, self.frees) = (ending.stack, 0);
        }
        self.frees += 1;
    }

    pub fn halve_windows(&mut self) {
        self.leave_window();
        levels::halve_windows(&mut self.rest.figures.levels);
        for ((born, ending, tags), blocks) in std::mem::take(&mut self.rest.ended) {
            self.remember_ending(blocks, born / 2, Ending { window: ending.window / 2, ..ending }, tags);
        }
    }

    /// `live` is its live blocks.
    pub fn summary(&self, peak_number: u64, live: impl Iterator<Item = Lifetime>) -> StackSummary {
        let ended = self.rest.ended.iter().map(|(&(born, ending, tags), &blocks)| Lifetime {
            born,
            ended: Some(ending),
            blocks,
            tags,
        });
        let lifetimes = ended.chain(live).collect();
        let Self { live, allocated, most, last_allocation, last_tick, within_steps, .. } = *self;
        let mut figures = StackSummary {
            live,
            allocated,
            most,
            last_allocation,
            last_tick,
            within_steps,
            lifetimes,
            ..self.rest.figures.clone()
        };
        count_frees(&mut figures, self.freeing_stack, self.frees);
        if let Some((level, last)) = self.level().zip(figures.levels.last_mut()) {
            *last = level;
        }
        if self.peak_number != peak_number {
            (figures.at_peak, figures.tagged_at_peak) = (figures.live, self.rest.tagged.clone());
        }
        figures
    }

    fn level(&self) -> Option<Level> {
        Some(Level {
            window: self.window?,
            low: self.low,
            last: self.live,
            allocations: self.allocated.count,
        })
    }

    #[inline(never)]
    fn keep_as_peak(&mut self, peak_number: u64) {
        (self.peak_number, self.rest.figures.at_peak) = (peak_number, self.live);
        self.rest.figures.tagged_at_peak.clone_from(&self.rest.tagged);
    }

    #[cold]
    fn enter(&mut self, window: u8) {
        self.leave_window();
        let levels = &mut self.rest.figures.levels;
        levels::enter(levels, self.live, window);
        (self.window, self.low) = (Some(window), levels.last().map_or(self.live, |level| level.low));
    }

    fn leave_window(&mut self) {
        if let Some((level, last)) = self.level().zip(self.rest.figures.levels.last_mut()) {
            *last = level;
        }
        self.window = None;
    }

    #[inline(never)]
    fn remove_tagged(&mut self, tags: TagSetId, block: Holding) {
        let tagged = &mut self.rest.tagged;
        if let Ok(index) = tagged.binary_search_by_key(&tags, |(set, _)| *set) {
            tagged[index].1 -= block;
            if tagged[index].1.count == 0 {
                tagged.remove(index);
            }
        }
    }

    #[inline(always)]
    fn remember_ending(&mut self, blocks: Holding, born: u8, ending: Ending, tags: TagSetId) {
        if ending.window.saturating_sub(born) >= 2 {
            self.rest.add_ended((born, ending, tags), blocks);
        }
    }
}

impl Rest {
    #[inline(never)]
    fn add_ended(&mut self, key: (u8, Ending, TagSetId), blocks: Holding) {
        *self.ended.entry(key).or_default() += blocks;
    }
}

#[inline(never)]
fn count_frees(figures: &mut StackSummary, stack: StackId, frees: u64) {
    let freed_by = &mut figures.freed_by;
    match freed_by.iter().position(|(known, _)| *known == stack) {
        Some(index) => freed_by[index].1 = freed_by[index].1.saturating_add(frees),
        None if frees > 0 && freed_by.len() < MAX_FREEING_STACKS => freed_by.push((stack, frees)),
        None => {}
    }
}
