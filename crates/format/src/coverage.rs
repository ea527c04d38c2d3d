//! What a recording saw of its run, and where it came from.

use crate::{Clock, Holding, Nanos, Place};

/// The default is a recording of the driver's calls from the first one on, with real times.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    pub clock: Clock,
    /// False if the driver's calls are not in it, as in a framework's own snapshot or a log.
    pub sees_driver: bool,
    /// The heaps that may have had blocks before their first event. Those blocks come as
    /// allocations at time zero.
    pub joined: Vec<JoinedHeap>,
    /// The blocks on which the events and a stated final state disagree.
    pub disputed_blocks: u64,
    pub unread_lines: Option<UnreadLines>,
    /// It was made from a recording that was incomplete.
    pub was_incomplete: bool,
}

impl Default for Coverage {
    fn default() -> Self {
        Self {
            clock: Clock::default(),
            sees_driver: true,
            joined: Vec::new(),
            disputed_blocks: 0,
            unread_lines: None,
            was_incomplete: false,
        }
    }
}

impl Coverage {
    pub fn of(&self, place: Place) -> JoinedHeap {
        let found = self.joined.iter().find(|heap| heap.place == place);
        found.copied().unwrap_or(JoinedHeap { place, ..JoinedHeap::default() })
    }
}

/// A heap that was already in use when the recording began to follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JoinedHeap {
    pub place: Place,
    /// The time of its first event. If it had earlier blocks, what was live before then is unknown.
    pub joined_at: Nanos,
    /// The blocks that it already had.
    pub earlier: Holding,
    /// How many of those were freed during the recording.
    pub earlier_frees: u64,
    /// The allocations and frees that were seen.
    pub traced_calls: u64,
}

/// The lines of a log that made no sense.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnreadLines {
    pub count: u64,
    /// The number of the first such line, from one.
    pub first: u64,
}

/// Which other tool's file a recording was read from. It is shown to people, and no figure depends on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    /// Such as `PyTorch snapshot`.
    pub kind: &'static str,
    /// What its reader assumed or left out.
    pub notes: Vec<String>,
}
