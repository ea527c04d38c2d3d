//! The peak of each step, and what outlives it.

use foldhash::{HashMap, HashSet};
use vramtrace_format::{
    Address, Bytes, Call, HighestStep, Holding, Nanos, OpenStep, Outlived, Place, StepFigures, StepId,
    StepKind, StepKinds, StepLevel, StepStart, Steps,
};

use crate::block::Block;
use crate::readings;

/// Bounds the work for one event, whatever a file says of its steps' parents.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct StepTally {
    kinds: Vec<StepKind>,
    open: HashMap<StepId, Open>,
}

struct Open {
    step: OpenStep,
    /// The live blocks whose innermost open step this is.
    blocks: HashSet<Address>,
}

impl StepTally {
    pub fn restore(mut steps: Steps, live: &[Call]) -> Self {
        steps.kinds.truncate(StepKinds::CAPACITY);
        let open = steps.open.into_iter().map(|step| (step.id, Open { step, blocks: HashSet::default() }));
        let mut tally = Self { kinds: steps.kinds, open: open.collect() };
        for block in live {
            tally.open.entry(block.step).and_modify(|open| _ = open.blocks.insert(block.address));
        }
        tally
    }

    pub fn summary(&self) -> Steps {
        let mut open: Vec<_> = self.open.values().map(|open| open.step.clone()).collect();
        open.sort_by_key(|step| step.id);
        Steps { kinds: self.kinds.clone(), open }
    }

    pub fn entries(&self) -> usize {
        let figures = self.kinds.iter().flat_map(|kind| &kind.places);
        self.open.len()
            + figures.map(|place| place.stacks.len() + place.held_by_step.kept.len()).sum::<usize>()
    }

    /// Whether `step` is `outer`, or inside it.
    pub fn is_within(&self, step: StepId, outer: StepId) -> bool {
        let parent = |step: &StepId| self.open.get(step).map(|open| open.step.parent);
        std::iter::successors(Some(step), parent).take(MAX_DEPTH).any(|step| step == outer)
    }

    pub fn begin(&mut self, start: &StepStart, began: Nanos) {
        let kind = self.kinds.iter().position(|kind| kind.name == start.name).unwrap_or(self.kinds.len());
        if kind >= StepKinds::CAPACITY || start.id == StepId::NONE {
            return;
        }
        if kind == self.kinds.len() {
            self.kinds.push(StepKind { name: start.name.clone(), ..StepKind::default() });
        }
        let (id, parent) = (start.id, self.if_open(start.parent));
        let step = OpenStep { id, parent, kind: kind as u8, began, tags: start.tags, places: Vec::new() };
        self.open.entry(id).or_insert(Open { step, blocks: HashSet::default() });
    }

    /// Hands the step's live blocks to its parent. `escape` hears of those that have none to go to.
    pub fn end(&mut self, id: StepId, live: &mut HashMap<Address, Block>, mut escape: impl FnMut(&Call)) {
        let Some(Open { step, blocks }) = self.open.remove(&id) else { return };
        let parent = self.if_open(step.parent);
        let Some(kind) = self.kinds.get_mut(usize::from(step.kind)) else { return };
        kind.ended = kind.ended.saturating_add(1);
        kind.ended_outermost = kind.ended_outermost.saturating_add((parent == StepId::NONE).into());
        let number = kind.ended;
        for level in &step.places {
            let figures = figures_of(kind, level.place);
            figures.sum_of_peaks += level.peak;
            if level.peak > figures.highest.peak {
                figures.highest = HighestStep { peak: level.peak, began: step.began, tags: step.tags };
            }
        }
        for address in &blocks {
            let Some(Block { call: block, .. }) = live.get_mut(address) else { continue };
            block.step = parent;
            if block.outlived.insert(step.kind.into()) {
                outlive(figures_of(kind, block.place), block, number);
            }
            if parent == StepId::NONE {
                escape(block);
            }
        }
        for figures in &mut kind.places {
            readings::append(&mut figures.held_by_step, (number, figures.held));
        }
        self.open.entry(parent).and_modify(|parent| parent.blocks.extend(blocks));
    }

    /// Clears the block's step if that is not open.
    #[inline]
    pub fn allocate(&mut self, block: &mut Call) {
        block.outlived = StepKinds::default();
        if block.step == StepId::NONE {
            return;
        }
        match self.open.get_mut(&block.step).filter(|_| !matches!(block.place, Place::Objects(_))) {
            Some(open) => _ = open.blocks.insert(block.address),
            None => block.step = StepId::NONE,
        }
        self.change_levels(block, |live| live + block.size);
    }

    #[inline]
    pub fn free(&mut self, block: &Call) {
        if (block.step, block.outlived) != (StepId::NONE, StepKinds::default()) {
            self.free_of_step(block);
        }
    }

    fn free_of_step(&mut self, block: &Call) {
        if block.step != StepId::NONE {
            self.open.entry(block.step).and_modify(|open| _ = open.blocks.remove(&block.address));
            self.change_levels(block, |live| live - block.size);
        }
        if block.outlived == StepKinds::default() {
            return;
        }
        for (_, kind) in
            self.kinds.iter_mut().enumerate().filter(|(index, _)| block.outlived.contains(*index))
        {
            let ended = kind.ended;
            let figures = figures_of(kind, block.place);
            figures.held -= block.size;
            let outlived = outlived_of(figures, block);
            if std::mem::replace(&mut outlived.freed_after, ended) != ended {
                outlived.freed_lately = Holding::default();
            }
            outlived.freed_lately += Holding::block(block.size);
            outlived.held -= Holding::block(block.size);
        }
    }

    fn if_open(&self, step: StepId) -> StepId {
        if self.open.contains_key(&step) { step } else { StepId::NONE }
    }

    fn change_levels(&mut self, block: &Call, change: impl Fn(Bytes) -> Bytes) {
        let mut id = block.step;
        for _ in 0..MAX_DEPTH {
            let Some(Open { step, .. }) = self.open.get_mut(&id) else { return };
            let new = || StepLevel { place: block.place, ..StepLevel::default() };
            let level = find_or_insert(&mut step.places, block.place, |level| level.place, new);
            level.live = change(level.live);
            level.peak = level.peak.max(level.live);
            id = step.parent;
        }
    }
}

fn outlive(figures: &mut StepFigures, block: &Call, step_number: u64) {
    figures.held += block.size;
    let outlived = outlived_of(figures, block);
    outlived.total += Holding::block(block.size);
    outlived.held += Holding::block(block.size);
    if outlived.steps == 0 {
        outlived.first_step = step_number;
    }
    if std::mem::replace(&mut outlived.last_step, step_number) != step_number {
        outlived.steps = outlived.steps.saturating_add(1);
        outlived.sum_of_steps = outlived.sum_of_steps.saturating_add(step_number);
    }
    if outlived.held.bytes > outlived.most.bytes {
        (outlived.most, outlived.most_at_step, outlived.most_after_steps) =
            (outlived.held, step_number, outlived.steps);
    }
}

fn figures_of(kind: &mut StepKind, place: Place) -> &mut StepFigures {
    let new = || StepFigures { place, ..StepFigures::default() };
    find_or_insert(&mut kind.places, place, |figures| figures.place, new)
}

fn outlived_of<'a>(figures: &'a mut StepFigures, block: &Call) -> &'a mut Outlived {
    let new = || Outlived { stack: block.stack, ..Outlived::default() };
    find_or_insert(&mut figures.stacks, block.stack, |outlived| outlived.stack, new)
}

fn find_or_insert<T, K: Ord>(
    sorted: &mut Vec<T>,
    key: K,
    key_of: fn(&T) -> K,
    new: impl FnOnce() -> T,
) -> &mut T {
    let index = sorted.binary_search_by_key(&key, key_of).unwrap_or_else(|index| {
        sorted.insert(index, new());
        index
    });
    &mut sorted[index]
}
