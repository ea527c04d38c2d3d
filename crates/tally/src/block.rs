//! Live blocks, and what an event did to them.

use vramtrace_format::{Bytes, Call, Place};

/// A block's position among those of its place, in the order of their allocation. It starts afresh when
/// a checkpoint is restored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockNumber(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    /// Its allocation.
    pub call: Call,
    pub number: BlockNumber,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// `replaced` had the same address, so it must have gone without a free being seen.
    Began {
        number: BlockNumber,
        replaced: Option<Block>,
    },
    Ended(Block),
    /// A tally with a limit had no room for the block.
    Unfollowed,
    /// An allocation failed. Its allocator may have said what was free on the card.
    Refused {
        free_on_card: Option<Bytes>,
    },
    /// A sample became this place's latest reading.
    Read(Place),
    Nothing,
}

/// Whether an allocation counts in the figures. A request for zero bytes does not. A successful
/// import does even with size zero, which there means that its size is unknown.
#[inline]
pub fn is_counted(allocation: &Call) -> bool {
    allocation.size.0 > 0 || allocation.place == Place::Imported && allocation.result.succeeded()
}
