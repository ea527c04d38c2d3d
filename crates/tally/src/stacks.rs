//! A place's stacks, side by side, so that those in use take few cache lines.

use foldhash::HashMap;
use vramtrace_format::{Holding, StackId, StackSummary};

use crate::stack::StackTally;

/// A recorder numbers its stacks from one. IDs far beyond the number of stacks go only into the map.
const DENSE_IDS: usize = 4096;
const DENSE_IDS_PER_STACK: usize = 16;

#[derive(Default)]
pub struct Stacks {
    pub all: Vec<StackTally>,
    indices: HashMap<StackId, u32>,
    /// The same by ID, which is quicker, with an index beyond `all` for a stack that it lacks.
    dense: Vec<u32>,
}

impl Stacks {
    pub fn restore(summaries: Vec<StackSummary>) -> Self {
        let mut stacks = Self::default();
        for figures in summaries {
            let stack = figures.stack;
            *stacks.get_or_add(stack, 0) = StackTally::restore(figures);
        }
        stacks
    }

    pub fn get_mut(&mut self, stack: StackId) -> Option<&mut StackTally> {
        Some(&mut self.all[*self.indices.get(&stack)? as usize])
    }

    #[inline(always)]
    pub fn get_or_add(&mut self, stack: StackId, peak_number: u64) -> &mut StackTally {
        let index = match self.dense.get(stack.0 as usize) {
            Some(index) if (*index as usize) < self.all.len() => *index,
            _ => self.find_or_add(stack, peak_number),
        };
        &mut self.all[index as usize]
    }

    pub fn holders(&self) -> impl Iterator<Item = (StackId, Holding)> {
        self.all.iter().map(|tally| (tally.stack(), tally.live()))
    }

    #[cold]
    fn find_or_add(&mut self, stack: StackId, peak_number: u64) -> u32 {
        let index = *self.indices.entry(stack).or_insert_with(|| {
            self.all.push(StackTally::new(stack, peak_number));
            self.all.len() as u32 - 1
        });
        let id = stack.0 as usize;
        if id < DENSE_IDS + DENSE_IDS_PER_STACK * self.all.len() {
            self.dense.resize(self.dense.len().max(id + 1), u32::MAX);
            self.dense[id] = index;
        }
        index
    }
}
