//! What a device's stream-ordered pools did with their memory, as far as the program's calls show it.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Holding, Nanos, StackId, Stream};

/// All of a device's pools, taken together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolUse {
    pub most_live: Bytes,
    pub most_reserved: Bytes,
    /// The time of the latest allocation or free.
    pub last_call: Nanos,
    /// That of the first allocation.
    pub stream: Stream,
    pub has_other_streams: bool,
    /// For the first few stacks that made any.
    pub crossed_frees: Vec<CrossedFrees>,
    /// The latest survey that found much memory in gaps.
    pub gaps: Option<LastingGaps>,
    pub calls_since_survey: u64,
    pub waits: PoolWaits,
}

/// What was live in the pools whenever the program was noted to wait for the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolWaits {
    pub noted: u64,
    /// Those at which much less was live than at some time since the wait before, and by how much in all.
    pub after_falls: Holding,
    /// The most that was live since the latest.
    pub high: Bytes,
}

/// One stack's frees on another stream than the one that each block was allocated on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrossedFrees {
    pub stack: StackId,
    pub blocks: Holding,
    /// These three are of the first such block.
    pub allocated_by: StackId,
    pub allocated_on: Stream,
    pub freed_on: Stream,
}

/// Idle memory that a pool cannot give back, because it shares a chunk with a live block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gaps {
    pub bytes: Bytes,
    /// Most bytes first.
    pub pins: Vec<Pin>,
}

impl Gaps {
    /// Their bytes, given what the driver reports `idle`. If that is much less, the driver's chunks are not
    /// as assumed, and nothing is known of any gaps.
    pub fn within(&self, idle: Bytes) -> Bytes {
        if self.bytes > idle + Bytes(idle.0 / 8) { Bytes(0) } else { self.bytes.min(idle) }
    }
}

/// The chunks whose oldest block is one stack's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pin {
    pub stack: StackId,
    /// What is idle in them.
    pub idle: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastingGaps {
    pub gaps: Gaps,
    /// What was live in the pools.
    pub live: Bytes,
    /// The first and the last of the readings in a row that had such gaps.
    pub since: Nanos,
    pub until: Nanos,
    /// A later reading had none.
    pub have_closed: bool,
}
