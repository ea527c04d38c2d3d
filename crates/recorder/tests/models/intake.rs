//! The ring delivers each entry once, whole and in order.

use std::rc::Rc;

use loom::sync::Mutex;
use vramtrace_format::{Address, Bytes, Call, CallResult, Nanos, TagSetId};

use crate::session::intake::position::Position;
use crate::session::intake::queue::Intake;
use crate::session::intake::raw::RawCall;
use crate::session::intake::ring::{Entry, Taken};
use crate::sync::{RING_SLOTS, yield_now};
use crate::{check, spawn};

/// A call with its number in the first word of its slot, in the last, and between.
fn call(number: u64) -> RawCall {
    let (time, address, size, tags) =
        (Nanos(number), Address(number), Bytes(number), TagSetId(number as u32));
    RawCall { call: Call { time, address, size, tags, ..Call::default() }, ..RawCall::default() }
}

pub fn allocate(intake: &Intake, number: u64) -> Position {
    intake.push(Entry::Allocation(call(number))).unwrap()
}

fn number_of(raw: RawCall) -> u64 {
    assert_eq!(raw.call, call(raw.call.size.0).call, "the entry is torn");
    raw.call.size.0
}

/// Waits for the entry at `next`, and gives its slot back.
fn take(intake: &Intake, next: &mut Position) -> Entry {
    loop {
        if let Taken::Entry(entry) = intake.ring.take(next) {
            intake.ring.release(*next);
            return entry;
        }
        yield_now();
    }
}

fn take_allocation(intake: &Intake, next: &mut Position) -> u64 {
    let Entry::Allocation(raw) = take(intake, next) else { panic!("it is no allocation") };
    number_of(raw)
}

#[test]
fn entries_of_two_threads_arrive_whole_at_their_positions() {
    check(2, || {
        let intake = Rc::new(Intake::new());
        let threads = [1, 2].map(|number| spawn(&intake, move |intake| (allocate(intake, number), number)));
        let mut next = Position::default();
        let taken = [(); 2].map(|()| (next, take_allocation(&intake, &mut next)));
        threads.into_iter().for_each(|thread| assert!(taken.contains(&thread.join().unwrap())));
    });
}

#[test]
fn a_full_ring_overwrites_nothing_and_no_entry_is_taken_twice() {
    check(2, || {
        let intake = Rc::new(Intake::new());
        (1..=RING_SLOTS).for_each(|number| _ = allocate(&intake, number));
        spawn(&intake, |intake| allocate(intake, RING_SLOTS + 1));
        let mut next = Position::default();
        (1..=RING_SLOTS + 1).for_each(|number| assert_eq!(take_allocation(&intake, &mut next), number));
    });
}

/// The collector sets the free aside if it finds it in the driver, and then goes round the ring.
#[test]
fn a_free_has_one_result_whoever_settles_it() {
    for result in [CallResult::SUCCESS, CallResult(1)] {
        check(3, move || {
            let intake = Rc::new(Intake::new());
            let (first, mut next) = (Position::default(), Position::default());
            let pending = intake.begin_free(call(1)).unwrap();
            let thread = spawn(&intake, move |intake| intake.end_free(pending, result));
            intake.ring.settle(first, false);
            match take(&intake, &mut next) {
                Entry::Free(raw) => assert!(number_of(raw) == 1 && result.succeeded()),
                Entry::PendingFree(raw) => {
                    assert_eq!(number_of(raw), 1);
                    let expected = Entry::FreeResult { time: Nanos(0), begun: first, result };
                    assert_eq!(take(&intake, &mut next), expected);
                }
                other => panic!("{other:?}"),
            }
            thread.join().unwrap();
            assert_eq!(intake.ring.end(), next);
        });
    }
}

#[test]
fn a_free_that_was_set_aside_leaves_the_next_one_in_its_slot_alone() {
    check(1, || {
        let (intake, mut next) = (Intake::new(), Position::default());
        let slow = intake.begin_free(call(1)).unwrap();
        intake.ring.settle(next, false);
        (1..RING_SLOTS).for_each(|number| _ = allocate(&intake, number));
        (0..RING_SLOTS).for_each(|_| _ = take(&intake, &mut next));
        let _in_driver = intake.begin_free(call(2));
        intake.end_free(slow, CallResult::SUCCESS);
        assert!(matches!(intake.ring.take(&mut next), Taken::InDriver));
    });
}

/// One thread finds the intake closed, so its free goes unrecorded. Another, which was in its hook already,
/// is handed the same address.
#[test]
fn nothing_is_taken_that_follows_an_unrecorded_call() {
    check(3, || {
        let intake = Rc::new(Intake::new());
        spawn(&intake, Intake::close);
        spawn(&intake, |intake| intake.is_closed().then(|| allocate(intake, 1)));
        assert_eq!(intake.ring.end(), Position::default());
    });
}

/// The bound on the peak rests on this.
#[test]
fn an_allocation_that_the_driver_served_before_a_free_is_seen_to_overlap_it() {
    check(3, || {
        let shared = Rc::new((Intake::new(), Mutex::new(false)));
        let pending = {
            allocate(&shared.0, 1);
            shared.0.begin_free(call(1)).unwrap()
        };
        let allocating = spawn(&shared, |(intake, is_freed)| {
            let began = intake.ring.moment();
            let were_both_live = !*is_freed.lock().unwrap();
            intake.push(Entry::Allocation(RawCall { far_end: began, ..call(2) }));
            were_both_live
        });
        *shared.1.lock().unwrap() = true;
        shared.0.end_free(pending, CallResult::SUCCESS);
        if allocating.join().unwrap() {
            let mut next = Position::default();
            let entries = [(); 3].map(|()| (next, take(&shared.0, &mut next)));
            let [_, (position, Entry::Free(free)), (_, Entry::Allocation(allocation))] = entries else {
                panic!("{entries:?}")
            };
            assert!(
                allocation.far_end.next <= free.far_end.next && allocation.far_end.after_free != position
            );
        }
    });
}
