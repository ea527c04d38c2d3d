//! Threads are played one step at a time against the real intake, beside a driver that keeps the truth.

use vramtrace_format::{Address, Api, Bytes, Call, CallResult, DeviceIndex, PeakBounds, Place, ThreadId};

use crate::session::intake::{Entry, Intake, Moment, PendingFree, Position, RawCall};
use crate::session::interpret::Drain;

const GPU: Place = Place::Device(DeviceIndex(0));
const SPACING: u64 = 1 << 20;

#[derive(Default)]
enum Step {
    #[default]
    Idle,
    Allocating(Moment, Call),
    Allocated(Moment, Call),
    Freeing(PendingFree, Position, Call),
    Freed(PendingFree, Position, Call),
}

struct Run {
    intake: Intake,
    drain: Drain,
    threads: [Step; 8],
    /// The blocks that the program may free.
    blocks: Vec<Call>,
    free_addresses: Vec<Address>,
    addresses: u64,
    live: u64,
    true_peak: u64,
    /// Counts each block from the start of its allocation to the return of its free.
    widest: u64,
    /// What was freed since the last entry, which the ring cannot order against what began meanwhile.
    returned_lately: u64,
    widest_peak: u64,
}

impl Run {
    fn new() -> Self {
        Self {
            intake: Intake::new(),
            drain: Drain::default(),
            threads: Default::default(),
            blocks: Vec::new(),
            free_addresses: Vec::new(),
            addresses: 0,
            live: 0,
            true_peak: 0,
            widest: 0,
            returned_lately: 0,
            widest_peak: 0,
        }
    }

    /// An idle thread allocates `size`, or frees the newest block if that is zero.
    fn step(&mut self, index: usize, size: u64) {
        let (thread, end) = (ThreadId(index as u32), self.intake.ring.end());
        self.threads[index] = match std::mem::take(&mut self.threads[index]) {
            Step::Idle if size > 0 => {
                self.widest += size;
                self.widest_peak = self.widest_peak.max(self.widest + self.returned_lately);
                let call = Call {
                    api: Api::MemAllocAsync,
                    place: GPU,
                    size: Bytes(size),
                    thread,
                    ..Call::default()
                };
                Step::Allocating(self.intake.ring.moment(), call)
            }
            Step::Allocating(began, call) => {
                self.live += call.size.0;
                self.true_peak = self.true_peak.max(self.live);
                self.addresses += SPACING;
                let address = self.free_addresses.pop().unwrap_or(Address(self.addresses));
                Step::Allocated(began, Call { address, ..call })
            }
            Step::Allocated(far_end, call) => {
                self.intake.push(Entry::Allocation(RawCall { call, far_end, ..RawCall::default() }));
                self.blocks.push(call);
                Step::Idle
            }
            Step::Idle => self.blocks.pop().map_or(Step::Idle, |block| {
                let call = Call { api: Api::MemFreeAsync, thread, ..block };
                Step::Freeing(
                    self.intake.begin_free(RawCall { call, ..RawCall::default() }).unwrap(),
                    end,
                    call,
                )
            }),
            Step::Freeing(pending, position, call) => {
                self.live -= call.size.0;
                self.free_addresses.push(call.address);
                Step::Freed(pending, position, call)
            }
            Step::Freed(pending, _, call) => {
                self.intake.end_free(pending, CallResult::SUCCESS);
                self.widest -= call.size.0;
                self.returned_lately += call.size.0;
                Step::Idle
            }
        };
        if self.intake.ring.end() != end {
            self.returned_lately = 0;
        }
    }

    fn finish_call(&mut self, thread: usize) {
        while !matches!(self.threads[thread], Step::Idle) {
            self.step(thread, 0);
        }
    }

    fn call(&mut self, thread: usize, size: u64) {
        self.step(thread, size);
        self.finish_call(thread);
    }

    /// As the collector does with a slow free.
    fn set_aside(&self, thread: usize) {
        if let Step::Freeing(_, position, _) | Step::Freed(_, position, _) = self.threads[thread] {
            self.intake.ring.settle(position, false);
        }
    }

    fn note(&mut self) {
        self.intake.note(|| vramtrace_format::Note::Unknown);
        self.returned_lately = 0;
    }

    fn bounds(&mut self) -> Option<PeakBounds> {
        (0..self.threads.len()).for_each(|thread| self.finish_call(thread));
        self.drain.advance(&self.intake, self.intake.ring.end(), usize::MAX);
        let summary = self.drain.interpreter().tally().summary();
        let place = summary.places.into_iter().find(|place| place.place == GPU)?;
        place.peak_bounds.map(|bounds| bounds.given(place.peak.bytes))
    }

    fn figures(&mut self) -> Option<[u64; 3]> {
        self.bounds().map(|bounds| [bounds.lower.0, bounds.peak.0, bounds.upper.0])
    }
}

/// Gives numbers below its argument.
fn random(seed: u64) -> impl FnMut(u64) -> u64 {
    let mut state = seed;
    move |limit| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        (state >> 33) % limit
    }
}

#[test]
fn the_true_peak_lies_between_bounds_that_the_calls_justify() {
    let (mut too_low, mut too_high) = (0, 0);
    for seed in 0..200 {
        let (mut run, mut below) = (Run::new(), random(seed));
        let threads = 2 + below(7);
        // The bounds are noted several times, and the peak moves on in between.
        for _ in 0..4 {
            for _ in 0..below(200) {
                let thread = below(threads) as usize;
                match below(20) {
                    0 => run.note(),
                    1..=3 if seed % 2 == 0 => run.set_aside(thread),
                    _ => run.step(thread, if below(5) < 2 { 1 + below(1000) } else { 0 }),
                }
            }
            let figures = run.figures();
            let summary = run.drain.interpreter().tally().summary();
            let recorded = summary.places.first().map_or(0, |place| place.peak.bytes.0);
            let [lower, peak, upper] = figures.unwrap_or([recorded; 3]);
            let order = [lower, run.true_peak, upper, run.widest_peak];
            assert!(order.is_sorted(), "seed {seed}: {order:?}");
            assert!(lower == peak || seed % 2 == 0, "seed {seed}: no free counted late");
            too_low += u32::from(peak < run.true_peak);
            too_high += u32::from(peak > run.true_peak);
        }
    }
    assert!(too_low > 0 && too_high > 0, "{too_low} peaks were too low, and {too_high} too high");
}

#[test]
fn calls_that_follow_each_other_leave_no_doubt_whichever_threads_make_them() {
    for seed in 0..20 {
        let (mut run, mut below) = (Run::new(), random(seed));
        for _ in 0..500 {
            let thread = below(1 + seed % 4) as usize;
            run.step(thread, below(2) * (1 + below(1000)));
            match below(6) {
                0 => run.note(),
                1 => run.set_aside(thread),
                _ => {}
            }
            run.finish_call(thread);
        }
        assert_eq!(run.bounds(), None, "seed {seed}");
    }
}

#[test]
fn a_free_and_an_allocation_overlap_with_no_entry_between_them() {
    let mut run = Run::new();
    run.call(0, 200);
    run.step(0, 0);
    run.step(1, 300);
    assert_eq!(run.figures(), Some([300, 300, 500]));
    run.call(0, 100);
    assert_eq!(run.figures(), Some([400, 400, 500]));
    run.call(0, 101);
    assert_eq!(run.figures(), Some([501; 3]));
}

#[test]
fn a_slow_free_is_not_counted_beside_the_block_that_reuses_its_memory() {
    let mut run = Run::new();
    run.call(0, 200);
    run.step(0, 0);
    run.set_aside(0);
    run.step(0, 0);
    run.call(1, 300);
    assert_eq!(run.bounds(), None);
}

#[test]
fn a_slow_allocation_reaches_back_over_more_frees_than_are_remembered() {
    let mut run = Run::new();
    (0..5000).for_each(|_| run.call(0, 1));
    (0..10).for_each(|_| run.call(0, 0));
    run.step(1, 100);
    (10..5000).for_each(|_| run.call(0, 0));
    let [.., upper] = run.figures().unwrap();
    assert!((5090..=5100).contains(&upper), "{upper}");
}
