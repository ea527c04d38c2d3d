//! Gives the interpreter its calls in an order in which they could have happened.

use vramtrace_format::{Call, CallResult, Nanos};

use super::interpreter::Interpreter;
use crate::session::intake::{Moment, Position, RawCall};

#[derive(Default)]
pub struct Sequencer {
    pub interpreter: Interpreter,
    /// Frees whose result is still to come. `cuMemFree` can block for as long as a kernel runs,
    /// and must not hold up the events behind it.
    waiting: Vec<(Position, RawCall)>,
}

impl Sequencer {
    #[inline(always)]
    pub fn allocation(&mut self, position: Position, raw: &mut RawCall) {
        self.interpreter.overlaps.enter(position, raw.far_end);
        if !self.waiting.is_empty() {
            self.free_reused(&raw.call);
        }
        self.interpreter.acquire(raw);
    }

    #[inline(always)]
    pub fn free(&mut self, position: Position, raw: &mut RawCall) {
        self.interpreter.overlaps.enter(position, raw.far_end);
        self.interpreter.release(raw);
    }

    pub fn pending_free(&mut self, position: Position, raw: RawCall) {
        self.interpreter.overlaps.set_aside(position);
        self.waiting.push((position, raw));
    }

    pub fn free_result(&mut self, position: Position, begun: Position, time: Nanos, result: CallResult) {
        if let Some(index) = self.waiting.iter().position(|(position, _)| *position == begun) {
            let (_, raw) = self.waiting.remove(index);
            self.interpreter.overlaps.enter(position, Moment::default());
            self.late_free(begun, RawCall { call: Call { time, result, ..raw.call }, ..raw });
        }
    }

    /// Memory that is handed out again has been freed, whenever the free may return.
    #[cold]
    fn free_reused(&mut self, allocation: &Call) {
        while let Some(index) = self
            .waiting
            .iter()
            .position(|(_, free)| self.interpreter.has_evidently_happened(free, allocation))
        {
            let (begun, free) = self.waiting.remove(index);
            self.late_free(begun, free);
        }
    }

    fn late_free(&mut self, begun: Position, raw: RawCall) {
        self.interpreter.overlaps.begin_late_free(begun);
        self.interpreter.release_any(raw);
        self.interpreter.overlaps.end_late_free();
    }
}

#[cfg(test)]
mod tests {
    use vramtrace_format::{
        Address, Api, Bytes, Chunk, Encoder, Event, EventRun, Item, PackedRun, Reader, Source,
    };

    use super::*;

    fn raw(api: Api, address: u64, size: u64) -> RawCall {
        RawCall {
            call: Call { api, address: Address(address), size: Bytes(size), ..Call::default() },
            ..RawCall::default()
        }
    }

    #[test]
    fn a_slow_free_comes_before_the_allocation_that_reuses_its_memory() {
        let mut sequencer = Sequencer::default();
        let [first, beside, reuse] =
            [(1000, 100), (1100, 10), (1000, 50)].map(|(address, size)| raw(Api::MemAlloc, address, size));
        sequencer.allocation(0.into(), &mut { first });
        sequencer.pending_free(1.into(), raw(Api::MemFree, 1000, 0));
        sequencer.allocation(2.into(), &mut { beside });
        sequencer.allocation(3.into(), &mut { reuse });
        sequencer.free_result(4.into(), 1.into(), Nanos(0), CallResult::SUCCESS);
        let expected = [
            Event::Allocation(first.call),
            Event::Allocation(beside.call),
            Event::Free(raw(Api::MemFree, 1000, 100).call),
            Event::Allocation(reuse.call),
        ];
        let (mut run, mut bytes) = (PackedRun::default(), Vec::new());
        sequencer.interpreter.swap_unwritten(&mut run);
        Encoder::default().encode_packed(Source::Driver, &run, &mut bytes).unwrap();
        let written = Reader::resume(&*bytes, 0).unwrap().next().unwrap().unwrap();
        assert_eq!(
            written,
            Item::Chunk(
                Source::Driver,
                Chunk::Events(EventRun { events: expected.into(), ..EventRun::default() })
            )
        );
    }
}
