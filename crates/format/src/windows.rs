//! The coarse history from which leaks are judged. A place's run is cut into at most 128 windows,
//! mostly by the number of calls, so that an idle hour does not crowd out a busy minute.

use serde::{Deserialize, Serialize};

use crate::{Holding, Nanos, StackId, TagSetId, Work};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Windows {
    pub list: Vec<Window>,
    /// The last window closes after this many calls, this much time, or this many launches, copies
    /// and synchronisations.
    pub max_calls: u64,
    pub max_time: Nanos,
    pub max_gpu_calls: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// The times of its first and last calls.
    pub start: Nanos,
    pub end: Nanos,
    pub allocated: Holding,
    pub freed: Holding,
    /// The whole process's work as of its first call, and of its last.
    pub work_at_start: Work,
    pub work_at_end: Work,
}

/// A stack's live blocks in one window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub window: u8,
    /// When their bytes were fewest.
    pub low: Holding,
    pub last: Holding,
    /// How many blocks it had allocated by the window's end. Zero if that is not known.
    #[serde(default)]
    pub allocations: u64,
}

/// Blocks of one stack that began and ended together, with the same tags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifetime {
    /// The window of their allocation.
    pub born: u8,
    /// `None` while they are live.
    pub ended: Option<Ending>,
    pub blocks: Holding,
    #[serde(default)]
    pub tags: TagSetId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ending {
    pub window: u8,
    /// The stack of the free.
    pub stack: StackId,
}
