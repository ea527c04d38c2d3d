//! The live set when it is large, checkpoints that are written between events, and the limits.

use std::collections::BTreeMap;

use vramtrace_format::*;
use vramtrace_tally::{Change, Tally};

const GPU: Place = Place::Device(DeviceIndex(0));

/// A tally beside the live blocks that it should have.
#[derive(Default)]
struct Run {
    tally: Tally,
    live: BTreeMap<Address, Call>,
    random: u64,
    step: StepId,
}

impl Run {
    fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) % limit
    }

    /// Frees the block at one of `addresses`, or else allocates one there.
    fn toggle(&mut self, addresses: u64) -> Change {
        let call = Call {
            time: self.tally.time() + Nanos(self.below(3000)),
            address: Address(512 * (1 + self.below(addresses))),
            size: Bytes(1 + self.below(512)),
            stack: StackId(self.below(5) as u32),
            // So many that those without blocks have to be dropped again and again.
            stream: (self.tally.events().0 / 8).into(),
            step: self.step,
            api: Api::MemAlloc,
            place: GPU,
            ..Call::default()
        };
        if self.live.remove(&call.address).is_some() {
            return self.tally.apply(&Event::Free(call));
        }
        self.live.insert(call.address, call);
        self.tally.apply(&Event::Allocation(call))
    }

    fn churn(&mut self, events: usize, addresses: u64) {
        (0..events).for_each(|_| _ = self.toggle(addresses));
    }

    fn begin_step(&mut self) {
        self.step = StepId(self.tally.events().0 as u32 + 1);
        self.tally.note(Nanos(0), &Note::StepBegan(StepStart { id: self.step, ..StepStart::default() }));
    }

    fn end_step(&mut self) {
        let id = std::mem::take(&mut self.step);
        self.tally.note(Nanos(0), &Note::StepEnded { id });
        for block in self.live.values_mut().filter(|block| block.step == id) {
            (block.step, block.outlived) = (StepId::NONE, StepKinds(1));
        }
    }

    #[track_caller]
    fn assert_live(&self, blocks: impl IntoIterator<Item = Call>) {
        let mut blocks = Vec::from_iter(blocks);
        blocks.sort_by_key(|block| block.address);
        assert!(blocks.iter().eq(self.live.values()));
    }
}

#[test]
fn every_block_keeps_its_fields_while_the_set_grows() {
    let mut run = Run::default();
    run.begin_step();
    run.churn(20_000, 300);
    run.end_step();
    run.churn(150_000, 100_000);
    assert!(run.live.len() > 40_000);
    run.assert_live(run.tally.blocks());
    run.assert_live(run.live.keys().filter_map(|address| run.tally.block(*address)));
}

#[test]
fn a_checkpoint_that_is_written_between_events_has_the_blocks_of_its_last_step() {
    let mut run = Run::default();
    run.churn(30_000, 20_000);
    for _ in 0..2 {
        let (mut writer, mut steps) = (CheckpointWriter::default(), 0);
        let most_steps = run.live.len() / 200;
        let summary = loop {
            if let Some(summary) =
                run.tally.sweep(200, &mut writer).then(|| run.tally.summary_for_checkpoint())
            {
                break summary;
            }
            steps += 1;
            // More blocks change than a step is asked to write.
            run.churn(500, 30_000);
            if steps % 2 == 1 { run.begin_step() } else { run.end_step() }
        };
        assert!((most_steps / 2..=most_steps).contains(&steps), "{steps} of {most_steps}");
        let chunk = writer.finish(Source::Driver, &summary, || {}).unwrap();
        let read = Reader::resume(&*chunk, 0).unwrap().next().unwrap().unwrap();
        let Item::Chunk(_, Chunk::Checkpoint(checkpoint)) = read else { panic!("{read:?}") };
        run.assert_live(checkpoint.live.clone());
        assert_eq!(Tally::restore(checkpoint).summary(), run.tally.summary());
    }
}

#[test]
fn beyond_its_limit_a_tally_counts_small_blocks_and_follows_only_large_ones() {
    let mut tally = Tally::with_limit(100);
    let mut allocate = |address, size| {
        let call = Call {
            address: Address(address),
            size: Bytes(size),
            api: Api::MemAlloc,
            place: GPU,
            ..Call::default()
        };
        tally.apply(&Event::Allocation(call)) != Change::Unfollowed
    };
    let followed = (1..=300).filter(|address| allocate(*address, 1)).count() as u64;
    assert!((90..=100).contains(&followed) && allocate(1 << 30, 2 << 20));
    let summary = Tally::restore(tally.checkpoint()).summary();
    assert_eq!(
        (summary.places[0].allocated.count, summary.over_budget.unfollowed_blocks),
        (301, 300 - followed)
    );
}

#[test]
fn a_coarser_history_is_smaller_and_says_so() {
    let [fine, coarse] = [false, true].map(|coarsens| {
        let mut run = Run::default();
        for _ in 0..40 {
            run.churn(500, 1000);
            if coarsens {
                run.tally.coarsen_history();
            }
        }
        run.tally.summary()
    });
    let [(fine_place, fine_windows), (coarse_place, coarse_windows)] =
        [&fine, &coarse].map(|summary| (&summary.places[0], summary.places[0].windows.list.len()));
    assert!(fine_windows > 64 && coarse_windows <= 16, "{fine_windows}, {coarse_windows}");
    assert_eq!((fine_place.peak, fine_place.live), (coarse_place.peak, coarse_place.live));
    assert!(coarse.over_budget.has_coarser_history && !fine.over_budget.has_coarser_history);
}
