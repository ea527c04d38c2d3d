//! The walk and the viewer's index follow the tally's live set through reused addresses and gaps.

use std::collections::BTreeMap;
use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vramtrace_analysis::explore::{Explorer, Focus};
use vramtrace_analysis::walk::{Happening, Span, Walk};
use vramtrace_format::*;

use crate::support::*;

/// With no regard for what is live, so that addresses are handed out twice and freed twice. Event
/// number `n` is at time `n`, from one.
fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((any::<bool>(), any::<bool>(), 1..12u64, 1..1000u64), 2..120).prop_map(|calls| {
        let event = |(time, (is_free, is_pinned, address, size))| {
            let call = call(time, if is_pinned { Place::PinnedHost } else { GPU }, address, size);
            if is_free { Event::Free(call) } else { Event::Allocation(call) }
        };
        (1..).zip(calls).map(event).collect()
    })
}

fn naive_live(events: &[Event]) -> BTreeMap<Address, Call> {
    let mut live = BTreeMap::new();
    for event in events {
        match event {
            Event::Allocation(call) => live.insert(call.address, *call),
            Event::Free(call) => live.remove(&call.address),
            Event::Note(..) => None,
        };
    }
    live
}

fn level(live: &BTreeMap<Address, Call>, place: Place) -> Bytes {
    live.values().filter(|block| block.place == place).map(|block| block.size).sum()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_walk_begins_and_ends_each_block_once(events in events(), picks in any::<[prop::sample::Index; 3]>()) {
        let [from, gap_start, gap_end] = picks.map(|pick| pick.index(events.len()));
        let items = with_gap(&events, gap_start.min(gap_end)..gap_start.max(gap_end));
        let span = Span { from: Nanos(from as u64), ..Span::WHOLE };
        let recording = replay(items.clone(), &[]);
        let (mut walk, mut live) = (Walk::new(&recording, items.into_iter().map(Ok::<_, Infallible>), span), BTreeMap::new());
        for Ok(timed) in walk.by_ref() {
            match timed.what {
                Happening::Live(block) | Happening::Allocated(block) => {
                    prop_assert_eq!(live.insert(block.address, block), None)
                }
                Happening::Freed { block, .. } => prop_assert_eq!(live.remove(&block.address), Some(block)),
                other => prop_assert!(false, "{other:?}"),
            }
            prop_assert_eq!(timed.level, level(&live, timed.place.unwrap()));
        }
        prop_assert_eq!(&live, &naive_live(&events));
        prop_assert_eq!(BTreeMap::from_iter(walk.live_at_end().iter().map(|block| (block.address, *block))), live);
    }

    #[test]
    fn the_index_has_every_moment_after_a_gap(events in events(), pick in any::<prop::sample::Index>()) {
        let (mut explorer, restored) = (Explorer::new(Default::default()), pick.index(events.len()));
        with_gap(&events, 0..restored).into_iter().for_each(|item| explorer.feed(item));
        let exploration = explorer.exploration().unwrap();
        for time in restored..=events.len() {
            let holders = exploration.holders(GPU, Focus::At(Nanos(time as u64)), Default::default());
            let expected = exploration.memory(GPU).map(|_| level(&naive_live(&events[..time]), GPU));
            prop_assert_eq!(holders.map(|holders| holders.total.bytes), expected);
        }
    }
}
