//! Holds the tally to a naive replay.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vramtrace_format::*;
use vramtrace_tally::Tally;

const GPU: Place = Place::Device(DeviceIndex(0));

/// Each step frees the block in its slot, or else allocates one there.
fn events() -> impl Strategy<Value = Vec<Event>> {
    let step = (1..12u64, 1..5u32, 1..1000u64, 0..1_000_000u64);
    prop::collection::vec(step, 1..400).prop_map(|steps| {
        let (mut taken, mut time) = ([false; 12], Nanos(0));
        let event = |(slot, stack, size, pause): (u64, u32, u64, u64)| {
            time += Nanos(pause);
            let (address, stack, size) = (Address(slot), StackId(stack), Bytes(size));
            let call = Call { time, address, stack, size, place: GPU, ..Call::default() };
            taken[slot as usize] ^= true;
            if taken[slot as usize] { Event::Allocation(call) } else { Event::Free(call) }
        };
        steps.into_iter().map(event).collect()
    })
}

fn tally(events: &[Event]) -> Tally {
    let mut tally = Tally::default();
    events.iter().for_each(|event| _ = tally.apply(event));
    tally
}

/// The bytes of each stack after each event.
fn naive_states(events: &[Event]) -> Vec<BTreeMap<StackId, Bytes>> {
    let mut live = BTreeMap::new();
    let state_after = |event: &Event| {
        match event {
            Event::Allocation(call) => live.insert(call.address, *call),
            Event::Free(call) => live.remove(&call.address),
            Event::Note(..) => None,
        };
        let mut state = BTreeMap::new();
        live.values().for_each(|call| *state.entry(call.stack).or_default() += call.size);
        state
    };
    events.iter().map(state_after).collect()
}

fn by_stack(place: &PlaceSummary, pick: fn(&StackSummary) -> Holding) -> BTreeMap<StackId, Bytes> {
    let holders = place.stacks.iter().filter(|stack| pick(stack).count > 0);
    holders.map(|stack| (stack.stack, pick(stack).bytes)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn peak_holders_and_history_equal_a_naive_replay(events in events()) {
        let states = naive_states(&events);
        let levels: Vec<Bytes> = states.iter().map(|state| state.values().copied().sum()).collect();
        let peak = *levels.iter().max().unwrap();
        let peak_index = levels.iter().position(|level| *level == peak).unwrap();

        let place = &tally(&events).summary().places[0];
        prop_assert_eq!((place.peak.bytes, place.peak_time), (peak, events[peak_index].time()));
        prop_assert_eq!(&by_stack(place, |stack| stack.at_peak), &states[peak_index]);
        prop_assert_eq!(&by_stack(place, |stack| stack.live), states.last().unwrap());
        for (event, level) in events.iter().zip(levels) {
            let bucket = place.history.buckets[(event.time().0 >> place.history.width_log2) as usize];
            prop_assert!(bucket.low <= level && level <= bucket.high && bucket.high <= peak);
        }
    }

    #[test]
    fn each_windows_floor_equals_a_naive_replay(events in events()) {
        let states = naive_states(&events);
        let place = &tally(&events).summary().places[0];
        for (index, window) in place.windows.list.iter().enumerate() {
            let first = events.partition_point(|event| event.time() < window.start);
            let after_last = events.partition_point(|event| event.time() <= window.end);
            for stack in &place.stacks {
                let held = |state: &BTreeMap<StackId, Bytes>| state.get(&stack.stack).copied().unwrap_or_default();
                let on_entry = first.checked_sub(1).map_or(Bytes(0), |before| held(&states[before]));
                let expected = states[first..after_last].iter().map(held).fold(on_entry, Bytes::min);
                let level = stack.levels.iter().rfind(|level| usize::from(level.window) <= index);
                let found = level.map(|level| if usize::from(level.window) == index { level.low } else { level.last });
                prop_assert_eq!(found.unwrap_or_default().bytes, expected);
            }
        }
    }

    #[test]
    fn going_on_from_a_checkpoint_changes_nothing(events in events(), at: prop::sample::Index) {
        let (before, after) = events.split_at(at.index(events.len()));
        let mut resumed = Tally::restore(tally(before).checkpoint());
        after.iter().for_each(|event| _ = resumed.apply(event));
        prop_assert_eq!(resumed.summary(), tally(&events).summary());
    }
}

fn call(address: u64, size: u64, result: u32) -> Call {
    let (address, size, result) = (Address(address), Bytes(size), CallResult(result));
    Call { address, size, result, place: GPU, ..Call::default() }
}

#[test]
fn zero_byte_requests_and_null_frees_are_not_counted() {
    let events =
        [Event::Allocation(call(0, 0, 0)), Event::Allocation(call(0, 0, 1)), Event::Free(call(0, 0, 0))];
    assert_eq!(tally(&events).summary().places, []);
}

#[test]
fn an_import_of_unknown_size_is_a_block_without_bytes() {
    let import = |result| Call { place: Place::Imported, ..call(8, 0, result) };
    let opened = tally(&[Event::Allocation(import(1)), Event::Allocation(import(0))]);
    let mut resumed = Tally::restore(opened.checkpoint());
    assert_eq!(resumed.summary().places[0].live, Holding::block(Bytes(0)));
    resumed.apply(&Event::Free(import(0)));
    let place = &resumed.summary().places[0];
    assert_eq!((place.live.count, place.unmatched_frees, place.failed_allocations.len()), (0, 0, 0));
}

#[test]
fn failed_calls_are_counted_and_move_no_memory() {
    let events =
        [Event::Allocation(call(8, 5, 0)), Event::Allocation(call(0, 7, 2)), Event::Free(call(8, 5, 201))];
    let place = &tally(&events).summary().places[0];
    assert_eq!(place.live, Holding::block(Bytes(5)));
    assert_eq!((place.failed_allocations[0].largest, place.failed_frees[0].count), (Bytes(7), 1));
}

#[test]
fn unmatched_events_are_counted_and_never_counted_twice() {
    let events =
        [Event::Allocation(call(8, 5, 0)), Event::Allocation(call(8, 3, 0)), Event::Free(call(9, 0, 0))];
    let place = &tally(&events).summary().places[0];
    assert_eq!((place.live.bytes, place.peak.bytes), (Bytes(3), Bytes(5)));
    assert_eq!((place.unmatched_allocations, place.unmatched_frees), (1, 1));
}
