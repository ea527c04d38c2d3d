//! Holds the viewer's index to a naive replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vramtrace_analysis::explore::*;
use vramtrace_format::*;

const GPU: Place = Place::Device(DeviceIndex(0));

/// Each step frees the block in its slot, or else allocates one there. Many share a time.
fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((1..30u64, 1..4u32, 1..1000u64, 0..3u64), 1..700).prop_map(|steps| {
        let (mut taken, mut time) = ([false; 30], Nanos(1));
        let event = |(slot, thread, size, pause): (u64, u32, u64, u64)| {
            time += Nanos(pause);
            let call = Call {
                time,
                address: Address(slot),
                thread: ThreadId(thread),
                size: Bytes(size),
                place: GPU,
                ..Call::default()
            };
            taken[slot as usize] ^= true;
            if taken[slot as usize] { Event::Allocation(call) } else { Event::Free(call) }
        };
        steps.into_iter().map(event).collect()
    })
}

/// An exploration is taken halfway, as when a file is followed.
fn explore(events: &[Event]) -> Arc<Exploration> {
    let (mut explorer, mut taken) = (Explorer::new(Default::default()), Vec::new());
    let half = events.len() / 2;
    for (first, events) in [(0, &events[..half]), (half, &events[half..])] {
        explorer.feed(Item::Chunk(
            Source::Simulator,
            Chunk::Events(EventRun { first: EventIndex(first as u64), events: events.to_vec() }),
        ));
        taken.push(Arc::new(explorer.exploration().unwrap()));
    }
    taken.pop().unwrap()
}

/// The live blocks at the first of the fullest moments after `from`, until `to`.
fn naive_fullest(events: &[Event], from: Nanos, to: Nanos) -> Vec<Call> {
    let (mut live, mut fullest) = (BTreeMap::new(), Vec::new());
    for event in events.iter().take_while(|event| event.time() <= to) {
        match event {
            Event::Allocation(call) => live.insert(call.address, *call),
            Event::Free(call) => live.remove(&call.address),
            Event::Note(..) => None,
        };
        if event.time() <= from || total(live.values()) > total(&fullest) {
            fullest = live.values().copied().collect();
        }
    }
    fullest
}

fn total<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Bytes {
    calls.into_iter().map(|call| call.size).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn slices_and_holders_equal_a_naive_replay(events in events(), width in 1..400usize) {
        let exploration = explore(&events);
        let stacking = Stacking::new(exploration.clone(), GPU, &Grouping::Thread, Lens::Everything, None);
        let edges: Vec<_> = (0..=exploration.recording.duration.0 + width as u64).step_by(width).map(Nanos).collect();
        for (span, slice) in edges.windows(2).zip(stacking.slices(&edges)).take(40) {
            let (fullest, slice) = (naive_fullest(&events, span[0], span[1]), slice.unwrap());
            for (band, bytes) in stacking.bands.iter().zip(slice.bytes) {
                let of_band = fullest.iter().filter(|call| exploration.thread_label(call.thread) == band.label);
                prop_assert_eq!(bytes, total(of_band));
            }
            prop_assert_eq!(slice.total(), total(&fullest));
            prop_assert_eq!(exploration.holders(GPU, Focus::Range(span[0], span[1]), Lens::Everything).unwrap().total.bytes, total(&fullest));
        }
    }

    #[test]
    fn the_rows_at_the_peak_are_its_blocks_in_order(events in events()) {
        let query = Query { search: ">100".to_owned(), focus: Some(Focus::Peak), order: Column::Size, site: None };
        let rows = Rows::new(explore(&events), GPU, &query).unwrap();
        let mut expected: Vec<_> = naive_fullest(&events, Nanos(0), Nanos(u64::MAX)).iter().map(|call| call.size).filter(|size| size.0 > 100).collect();
        expected.sort();
        prop_assert_eq!((0..rows.count).map(|row| rows.get(row).size).collect::<Vec<_>>(), expected);
    }
}
