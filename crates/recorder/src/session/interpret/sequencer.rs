//! Gives the interpreter its calls in an order in which they could have happened.

use vramtrace_format::{Call, CallResult, Nanos};

use super::interpreter::Interpreter;
use crate::session::intake::{Position, RawCall};

#[derive(Default)]
pub struct Sequencer {
    pub interpreter: Interpreter,
    /// Frees whose result is still to come. `cuMemFree` can block for as long as a kernel runs,
    /// and must not hold up the events behind it.
    waiting: Vec<(Position, RawCall)>,
}

impl Sequencer {
    #[inline]
    pub fn allocation(&mut self, raw: RawCall) {
        // Memory that is handed out again has been freed, whenever the free may return.
        while let Some(index) =
            self.waiting.iter().position(|(_, free)| self.interpreter.has_evidently_happened(free, &raw.call))
        {
            self.interpreter.release(self.waiting.remove(index).1);
        }
        self.interpreter.acquire(raw);
    }

    pub fn pending_free(&mut self, position: Position, raw: RawCall) {
        self.waiting.push((position, raw));
    }

    pub fn free_result(&mut self, begun: Position, time: Nanos, result: CallResult) {
        if let Some(index) = self.waiting.iter().position(|(position, _)| *position == begun) {
            let (_, raw) = self.waiting.remove(index);
            self.interpreter.release(RawCall { call: Call { time, result, ..raw.call }, ..raw });
        }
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
        sequencer.allocation(first);
        sequencer.pending_free(Position::default(), raw(Api::MemFree, 1000, 0));
        sequencer.allocation(beside);
        sequencer.allocation(reuse);
        sequencer.free_result(Position::default(), Nanos(0), CallResult::SUCCESS);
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
