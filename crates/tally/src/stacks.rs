//! A place's stacks, side by side, so that those in use take few cache lines.

use foldhash::HashMap;
use vramtrace_format::{Holding, StackId, StackSummary};

use crate::stack::StackTally;

#[derive(Default)]
pub struct Stacks {
    pub all: Vec<StackTally>,
    indices: HashMap<StackId, u32>,
    /// A temporary is freed before another stack allocates.
    latest: Option<(StackId, u32)>,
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
        let index = match self.latest {
            Some((latest, index)) if latest == stack => index,
            _ => self.indices.get(&stack).copied().unwrap_or_else(|| self.add(stack, peak_number)),
        };
        self.latest = Some((stack, index));
        &mut self.all[index as usize]
    }

    pub fn holders(&self) -> impl Iterator<Item = (StackId, Holding)> {
        self.all.iter().map(|tally| (tally.stack(), tally.live()))
    }

    #[cold]
    fn add(&mut self, stack: StackId, peak_number: u64) -> u32 {
        let index = self.all.len() as u32;
        self.all.push(StackTally::new(stack, peak_number));
        self.indices.insert(stack, index);
        index
    }
}
