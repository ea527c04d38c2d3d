//! A driver call as a hook saw it, before the collector has worked out what it did.

use vramtrace_format::{Address, Call, Place};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RawCall {
    pub call: Call,
    /// The other thing that the call involved. For whatever goes with its context, that context.
    /// For a mapping, its handle. For a graph's node or executable, the graph.
    pub related: Address,
    /// The device of the context in `related`.
    pub context_place: Place,
}

/// Handles are not addresses, and may equal one. Each kind gets a range of its own, above them all.
#[derive(Clone, Copy)]
pub enum HandleKind {
    Context = 1,
    Stream,
    Module,
    Graph,
    GraphExecutable,
    VirtualMemory,
    Array,
    RegisteredHostMemory,
    SubAllocation,
}

impl HandleKind {
    pub fn key(self, handle: usize) -> Address {
        Address(handle as u64 ^ (self as u64) << 60)
    }
}
