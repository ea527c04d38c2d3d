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
