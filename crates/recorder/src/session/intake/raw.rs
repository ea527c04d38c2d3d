//! A driver call as a hook saw it, before the collector has worked out what it did.

use vramtrace_format::{Address, Call, Nanos, Place, StackId, Stream, ThreadId};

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

/// Addresses that a call was given, before the collector has found the blocks that they point into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawUse {
    pub time: Nanos,
    pub thread: ThreadId,
    pub stack: StackId,
    pub touch: Touch,
    pub queue: Queue,
    /// The thread's next entry has more addresses of the same call.
    pub has_more: bool,
    /// Those that are not needed are zero.
    pub addresses: [Address; 5],
}

/// What a call does with its addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Launch,
    /// To the first address, from the second if there is one.
    Copy,
    /// Data from the host goes to the first address. The others were found in that data.
    Upload,
    /// A tensor map or a texture keeps them.
    Describe,
    Export,
    /// The call may use any address.
    Unknown,
    /// The same, and so may any graph that is launched from now on.
    EditGraph,
}

impl Touch {
    /// In the order of their discriminants.
    pub(super) const ALL: [Self; 7] = [
        Self::Launch,
        Self::Copy,
        Self::Upload,
        Self::Describe,
        Self::Export,
        Self::Unknown,
        Self::EditGraph,
    ];
}

/// Where a call's work went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    /// `Stream::NONE` if the work was done when the call returned.
    Stream(Stream),
    /// The graph that the stream was being captured into.
    Graph(Address),
}
