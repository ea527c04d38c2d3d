//! Turns the ring's entries into finished events, and runs the tally over them.

use vramtrace_format::{Call, CallResult, Event, EventRun, Nanos, Note};
use vramtrace_tally::Tally;

use super::ring::Position;

#[derive(Default)]
pub struct Sequencer {
    tally: Tally,
    unwritten: EventRun,
    /// Frees whose result is still to come. `cuMemFree` can block for as long as a kernel runs,
    /// and must not hold up the events behind it.
    waiting: Vec<(Position, Call)>,
}

impl Sequencer {
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn unwritten_count(&self) -> usize {
        self.unwritten.events.len()
    }

    pub fn take_unwritten(&mut self) -> EventRun {
        let events = Vec::with_capacity(self.unwritten_count());
        std::mem::replace(&mut self.unwritten, EventRun { first: self.tally.events(), events })
    }

    pub fn allocation(&mut self, call: Call) {
        // Memory that is handed out again has been freed, whenever the free may return.
        while let Some(index) = self.waiting.iter().position(|(_, free)| self.is_reused(free, &call)) {
            let (_, free) = self.waiting.remove(index);
            self.free(free);
        }
        self.emit(Event::Allocation(Call { time: self.in_order(call.time), ..call }));
    }

    pub fn free(&mut self, mut call: Call) {
        if let Some(block) = self.tally.block(call.address) {
            (call.place, call.size) = (block.place, block.size);
        }
        self.emit(Event::Free(Call { time: self.in_order(call.time), ..call }));
    }

    pub fn pending_free(&mut self, position: Position, call: Call) {
        self.waiting.push((position, call));
    }

    pub fn free_result(&mut self, begun: Position, time: Nanos, result: CallResult) {
        if let Some(index) = self.waiting.iter().position(|(position, _)| *position == begun) {
            let (_, call) = self.waiting.remove(index);
            self.free(Call { time, result, ..call });
        }
    }

    pub fn note(&mut self, time: Nanos, note: Note) {
        self.emit(Event::Note(self.in_order(time), Box::new(note)));
    }

    fn is_reused(&self, free: &Call, allocation: &Call) -> bool {
        let end = |call: &Call| call.address.0.saturating_add(call.size.0);
        let overlaps = |block: &Call| block.address.0 < end(allocation) && allocation.address.0 < end(block);
        allocation.result.succeeded() && self.tally.block(free.address).is_some_and(overlaps)
    }

    /// A thread reads the clock a moment before it takes its place in the order.
    fn in_order(&self, time: Nanos) -> Nanos {
        time.max(self.tally.time())
    }

    fn emit(&mut self, event: Event) {
        self.tally.apply(&event);
        self.unwritten.events.push(event);
    }
}

#[cfg(test)]
mod tests {
    use vramtrace_format::{Address, Bytes};

    use super::*;

    fn block(address: u64, size: u64) -> Call {
        Call { address: Address(address), size: Bytes(size), ..Call::default() }
    }

    #[test]
    fn a_slow_free_comes_before_the_allocation_that_reuses_its_memory() {
        let mut sequencer = Sequencer::default();
        sequencer.allocation(block(1000, 100));
        sequencer.pending_free(Position::default(), block(1000, 0));
        sequencer.allocation(block(1100, 10));
        sequencer.allocation(block(1000, 50));
        sequencer.free_result(Position::default(), Nanos(0), CallResult::SUCCESS);
        let expected = [
            Event::Allocation(block(1000, 100)),
            Event::Allocation(block(1100, 10)),
            Event::Free(block(1000, 100)),
            Event::Allocation(block(1000, 50)),
        ];
        assert_eq!(sequencer.take_unwritten().events, expected);
    }
}
