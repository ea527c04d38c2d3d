//! A driver call as a hook saw it, before the collector has worked out what it did.

use vramtrace_format::{Address, Call, Place};

use super::position::Moment;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RawCall {
    pub call: Call,
    /// A second object that the call involved: the context of a block that ends with its context, the
    /// handle of a mapping, or the graph of a node or an executable. For a tensor, the size of its block.
    pub related: Address,
    /// The device of the context in `related`.
    pub context_place: Place,
    /// The end of the call that its entry does not mark: when an allocation began, or a free returned.
    pub far_end: Moment,
}
