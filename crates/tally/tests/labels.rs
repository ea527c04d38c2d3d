//! Holds the figures by tag and by step to a naive replay.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vramtrace_format::*;
use vramtrace_tally::Tally;

const NAMES: [&str; 2] = ["request", "token"];

#[derive(Clone)]
struct Block {
    size: Bytes,
    /// One bit for each of the tags `0` and `1`.
    tags: u32,
    /// Its step, and the steps around that one.
    steps: Vec<usize>,
}

#[derive(Default)]
struct NaiveStep {
    name: usize,
    chain: Vec<usize>,
    is_open: bool,
    peak: Bytes,
    left: Bytes,
}

/// Makes the events, and keeps everything.
#[derive(Default)]
struct Naive {
    events: Vec<Event>,
    live: BTreeMap<u64, Block>,
    steps: Vec<NaiveStep>,
    /// After each call: all bytes, and those of each tag.
    levels: Vec<[Bytes; 3]>,
}

impl Naive {
    fn bytes(&self, counts: impl Fn(&Block) -> bool) -> Bytes {
        self.live.values().filter(|block| counts(block)).map(|block| block.size).sum()
    }

    fn note(&mut self, note: Note) {
        self.events.push(Event::Note(Nanos(self.events.len() as u64), Box::new(note)));
    }

    fn act(&mut self, (action, pick, slot, size): (u8, prop::sample::Index, u64, u64)) {
        let open: Vec<_> = (0..self.steps.len())
            .filter(|index| self.steps[*index].is_open)
            .map(Some)
            .chain([None])
            .collect();
        let step = *pick.get(&open);
        let (id, chain) = step.map_or_else(Default::default, |index| {
            (StepId(index as u32 + 1), self.steps[index].chain.clone())
        });
        match (action, step) {
            (0, _) if chain.len() < NAMES.len() => {
                let (name, own) = (chain.len(), self.steps.len());
                self.steps.push(NaiveStep {
                    name,
                    chain: [chain, vec![own]].concat(),
                    is_open: true,
                    ..NaiveStep::default()
                });
                let start = StepStart {
                    id: StepId(own as u32 + 1),
                    parent: id,
                    name: NAMES[name].to_owned(),
                    tags: TagSetId::NONE,
                };
                self.note(Note::StepBegan(start));
            }
            (1, Some(index))
                if self.steps.iter().filter(|step| step.is_open && step.chain.contains(&index)).count()
                    == 1 =>
            {
                (self.steps[index].left, self.steps[index].is_open) =
                    (self.bytes(|block| block.steps.contains(&index)), false);
                self.note(Note::StepEnded { id });
            }
            _ => self.toggle(slot, Block { size: Bytes(size), tags: size as u32 % 4, steps: chain }, id),
        }
    }

    fn toggle(&mut self, slot: u64, block: Block, step: StepId) {
        let (time, place) = (Nanos(self.events.len() as u64), Place::Device(DeviceIndex(0)));
        let call = Call {
            time,
            place,
            address: Address(slot),
            size: block.size,
            stack: StackId(slot as u32 % 3),
            ..Call::default()
        };
        if self.live.remove(&slot).is_some() {
            self.events.push(Event::Free(call));
        } else {
            self.events.push(Event::Allocation(Call { tags: TagSetId(block.tags), step, ..call }));
            self.live.insert(slot, block);
        }
        for index in 0..self.steps.len() {
            self.steps[index].peak =
                self.steps[index].peak.max(self.bytes(|block| block.steps.contains(&index)));
        }
        self.levels.push([0, 1, 2].map(|bits| self.bytes(|block| block.tags & bits == bits)));
    }
}

fn naive(actions: Vec<(u8, prop::sample::Index, u64, u64)>) -> Naive {
    let mut naive = Naive::default();
    for id in 1..4 {
        let tags =
            (0..2).filter(|bit| id >> bit & 1 == 1).map(|bit| Tag::new(&bit.to_string(), "set")).collect();
        naive.note(Note::TagSet { id: TagSetId(id), tags });
    }
    naive.toggle(100, Block { size: Bytes(1), tags: 3, steps: Vec::new() }, StepId::NONE);
    actions.into_iter().for_each(|action| naive.act(action));
    naive
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn tags_and_steps_equal_a_naive_replay_across_a_checkpoint(
        actions in prop::collection::vec((0..6u8, any::<prop::sample::Index>(), 1..12u64, 1..1000u64), 1..300),
        at: prop::sample::Index,
    ) {
        let naive = naive(actions);
        let (before, after) = naive.events.split_at(at.index(naive.events.len()));
        let mut whole = Tally::default();
        before.iter().for_each(|event| _ = whole.apply(event));
        let mut resumed = Tally::restore(whole.checkpoint());
        after.iter().for_each(|event| [&mut whole, &mut resumed].into_iter().for_each(|tally| _ = tally.apply(event)));
        let summary = resumed.summary();
        prop_assert_eq!(&summary, &whole.summary());

        let at_peak = naive.levels.iter().rev().max_by_key(|levels| levels[0]).unwrap();
        for (figures, column) in summary.places[0].tags.iter().zip(1..) {
            let most = naive.levels.iter().map(|levels| levels[column]).max().unwrap();
            let live = naive.levels.last().unwrap()[column];
            prop_assert_eq!((figures.most, figures.at_peak.bytes, figures.live.bytes), (most, at_peak[column], live));
            let by_stack = summary.places[0].stacks.iter().flat_map(|stack| &stack.tagged_at_peak);
            let with_tag = by_stack.filter(|(set, _)| set.0 & column as u32 != 0);
            prop_assert_eq!(with_tag.map(|(_, holding)| holding.bytes).sum::<Bytes>(), at_peak[column]);
        }
        for (name, kind) in summary.steps.kinds.iter().enumerate() {
            let has_ended = |step: &&NaiveStep| step.name == name && !step.is_open;
            let ended = || naive.steps.iter().filter(has_ended);
            let figures = kind.places.first().cloned().unwrap_or_default();
            prop_assert_eq!(kind.ended, ended().count() as u64);
            prop_assert_eq!(figures.sum_of_peaks, ended().map(|step| step.peak).sum());
            prop_assert_eq!(figures.highest.peak, ended().map(|step| step.peak).max().unwrap_or_default());
            prop_assert_eq!(figures.stacks.iter().map(|blocks| blocks.total.bytes).sum::<Bytes>(), ended().map(|step| step.left).sum());
            prop_assert_eq!(figures.held, naive.bytes(|block| block.steps.iter().any(|index| has_ended(&&naive.steps[*index]))));
        }
    }
}
