//! Cuts a run into stretches, each small beside the events that it stands for.

use vramtrace_format::{Nanos, Place, Progress, Stretch};

use crate::PlaceTally;

const MIN_EVENTS: u64 = 1 << 14;
const EVENTS_PER_HOLDER: u64 = 64;
/// Where events are rare, a stretch lasts this long, or one part in this many of the run so far.
const MIN_TIME: Nanos = Nanos(1_000_000_000);
const RUN_DIVISOR: u64 = 128;

#[derive(Default)]
pub struct StretchTally {
    pub marks: u64,
    pub readings: u64,
    start: Progress,
    /// How many holders the last stretch had, with a share for the stacks that were searched for them.
    cost: u64,
}

impl StretchTally {
    pub fn starting_at(start: Progress) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn is_due(&self, now: Progress) -> bool {
        let (events, time) = ((now.events - self.start.events).0, now.time - self.start.time);
        events >= MIN_EVENTS.max(EVENTS_PER_HOLDER * self.cost)
            || events > self.cost && time >= MIN_TIME.max(Nanos(now.time.0 / RUN_DIVISOR))
    }

    pub fn take(&mut self, now: Progress, places: &mut [PlaceTally]) -> Stretch {
        let (from, mut stretch) = (std::mem::replace(&mut self.start, now).time, Stretch::default());
        (stretch.head.from, stretch.head.end, self.cost) = (from, now, 0);
        for heap in places.iter_mut().filter(|heap| !matches!(heap.place(), Place::Objects(_))) {
            let (place, (level, fullest)) = (heap.place(), heap.take_fullest(now.time));
            self.cost += (fullest.stacks.len() + heap.stack_count() / EVENTS_PER_HOLDER as usize) as u64;
            stretch.head.highs.push((place, level));
            stretch.body.fullest.push(fullest);
            stretch
                .body
                .readings
                .extend(heap.latest_reading().filter(|new| new.time > from).map(|new| (place, *new)));
        }
        stretch
    }
}
