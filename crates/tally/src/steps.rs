//! The peak of each step, and what outlives it.

use foldhash::HashMap;
use vramtrace_format::{
    Bytes, Call, HighestStep, Holding, Nanos, OpenStep, Outlived, Place, StepFigures, StepId, StepKind,
    StepKinds, StepLevel, StepStart, Steps,
};

use crate::live::{LiveBlocks, Slot};
use crate::readings;

/// Bounds the work for one event, whatever a file says of its steps' parents.
const MAX_DEPTH: usize = 64;
const MIN_STALE_SLOTS: usize = 64;

#[derive(Default)]
pub struct StepTally {
    kinds: Vec<StepKind>,
    open: HashMap<StepId, Open>,
}

struct Open {
    step: OpenStep,
    /// How many live blocks have this as their innermost open step.
    blocks: usize,
    /// Their slots, among some that are stale or repeated.
    slots: Vec<Slot>,
}

impl Open {
    fn new(step: OpenStep) -> Self {
        Self { step, blocks: 0, slots: Vec::new() }
    }

    fn add(&mut self, slot: Slot, live: &LiveBlocks) {
        self.blocks += 1;
        self.slots.push(slot);
        if self.slots.len() > self.blocks + self.blocks / 2 + MIN_STALE_SLOTS {
            self.slots.retain(|slot| live.is_in_step(*slot, self.step.id));
            self.slots.sort_unstable();
            self.slots.dedup();
        }
    }
}

impl StepTally {
    pub fn restore(mut steps: Steps, live: &LiveBlocks) -> Self {
        steps.kinds.truncate(StepKinds::CAPACITY);
        let open = steps.open.into_iter().map(|step| (step.id, Open::new(step)));
        let mut tally = Self { kinds: steps.kinds, open: open.collect() };
        for slot in live.slots() {
            tally.open.entry(live.call(slot).step).and_modify(|open| open.add(slot, live));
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
        self.open.entry(id).or_insert(Open::new(step));
    }

    /// Hands the step's live blocks to its parent. `escape` hears of those that have none to go to.
    pub fn end(&mut self, id: StepId, live: &mut LiveBlocks, mut escape: impl FnMut(&Call)) {
        let Some(Open { step, slots, .. }) = self.open.remove(&id) else { return };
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
        let mut heir = self.open.get_mut(&parent);
        for slot in slots {
            if !live.is_in_step(slot, id) {
                continue;
            }
            let mut block = live.call(slot);
            if block.outlived.insert(step.kind.into()) {
                outlive(figures_of(kind, block.place), &block, number);
            }
            live.relabel(slot, parent, block.outlived);
            match &mut heir {
                Some(heir) => heir.add(slot, live),
                None => escape(&block),
            }
        }
        for figures in &mut kind.places {
            readings::append(&mut figures.held_by_step, (number, figures.held));
        }
    }

    /// Whether a block of this allocation belongs to the step that it names.
    pub fn admits(&self, allocation: &Call) -> bool {
        self.open.contains_key(&allocation.step) && !matches!(allocation.place, Place::Objects(_))
    }

    /// For a block that its step admits.
    pub fn allocate(&mut self, block: &Call, slot: Slot, live: &LiveBlocks) {
        self.open.entry(block.step).and_modify(|open| open.add(slot, live));
        self.change_levels(block, |live| live + block.size);
    }

    #[inline(always)]
    pub fn free(&mut self, block: &Call) {
        if (block.step, block.outlived) != (StepId::NONE, StepKinds::default()) {
            self.free_of_step(block);
        }
    }

    fn free_of_step(&mut self, block: &Call) {
        if block.step != StepId::NONE {
            self.open.entry(block.step).and_modify(|open| open.blocks = open.blocks.saturating_sub(1));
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
