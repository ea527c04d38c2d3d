//! The state of a run at one event, as plain data. `vramtrace-tally` computes it.

use serde::{Deserialize, Serialize};

use crate::{
    Backing, Bytes, Cache, Call, Code, EarlierFrees, EventIndex, Gaps, HostReading, Level, Lifetime,
    MarkCounts, Marks, Nanos, PeakBounds, Place, PoolUse, Reading, Readings, Series, Slabs, StackId, Steps,
    TagEstimate, TagSetId, TagSummary, Tags, Windows, Work,
};

/// Everything needed to go on from an event without having seen the earlier ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub summary: Summary,
    /// The allocation of each live block, in no order.
    pub live: Vec<Call>,
}

/// The figures of the run so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub events: EventIndex,
    /// The time of the last event.
    pub time: Nanos,
    pub work: Work,
    /// The first `cuInit` that failed.
    pub init_failure: Option<Call>,
    pub places: Vec<PlaceSummary>,
    pub host: Series<HostReading>,
    pub tags: Tags,
    pub steps: Steps,
    pub marks: Vec<Marks>,
    #[serde(skip_serializing_if = "MarkCounts::is_empty")]
    pub mark_counts: MarkCounts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub estimates: Vec<TagEstimate>,
    pub code: Box<Code>,
    #[serde(skip_serializing_if = "OverBudget::is_nothing")]
    pub over_budget: OverBudget,
}

/// What the figures lack because the recorder reached its memory budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OverBudget {
    /// Allocations that were counted, and whose blocks are in no figure of what was live.
    pub unfollowed_blocks: u64,
    /// Some place has fewer windows than it would have had.
    pub has_coarser_history: bool,
}

impl OverBudget {
    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// Some blocks, counted and added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub bytes: Bytes,
    pub count: u64,
}

impl Holding {
    pub fn block(bytes: Bytes) -> Self {
        Self { bytes, count: 1 }
    }
}

impl std::ops::AddAssign for Holding {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.count = self.count.saturating_add(other.count);
    }
}

impl std::ops::SubAssign for Holding {
    fn sub_assign(&mut self, other: Self) {
        self.bytes -= other.bytes;
        self.count = self.count.saturating_sub(other.count);
    }
}

/// One heap: a device's blocks, pinned host memory, a sub-allocator's blocks and so on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlaceSummary {
    pub place: Place,
    pub allocated: Holding,
    pub freed: Holding,
    pub live: Holding,
    /// What was live when the bytes first reached their maximum.
    pub peak: Holding,
    pub peak_time: Nanos,
    /// As of the latest note that calls overlapped. See [`PeakBounds::given`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bounds: Option<PeakBounds>,
    /// Successful frees of blocks whose allocation was not seen.
    pub unmatched_frees: u64,
    /// Blocks whose address was handed out again although no free was seen.
    pub unmatched_allocations: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_frees: Option<EarlierFrees>,
    pub stacks: Vec<StackSummary>,
    pub tags: Vec<TagSummary>,
    pub failed_allocations: Vec<Failures>,
    pub failed_frees: Vec<Failures>,
    pub history: History,
    pub windows: Windows,
    pub readings: Readings,
    pub out_of_memory: OutOfMemory,
    /// The latest that a caching allocator said of its segments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
    /// For a framework's heap inside the driver's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slabs: Option<Slabs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pools: Option<PoolUse>,
    /// Once a device has had managed memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed: Option<Managed>,
}

/// The part of a device's blocks that is managed, and so need not be on the card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Managed {
    pub live: Bytes,
    pub peak: Bytes,
    /// Its share of the place's peak.
    pub at_peak: Bytes,
    pub peak_of_the_rest: Bytes,
    /// Those that have allocated any, in order.
    pub stacks: Vec<StackId>,
}

/// The blocks that one stack allocated in one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackSummary {
    pub stack: StackId,
    pub allocated: Holding,
    pub live: Holding,
    /// Its share of the place's peak.
    pub at_peak: Holding,
    /// The part of that which had tags, by their set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tagged_at_peak: Vec<(TagSetId, Holding)>,
    /// The most that it ever held.
    pub most: Bytes,
    pub first_allocation: Nanos,
    pub last_allocation: Nanos,
    /// The same two on the clock of [`Work::ticks`].
    pub first_tick: u64,
    pub last_tick: u64,
    /// Its blocks that were allocated in a step, less those that outlived the outermost one.
    pub within_steps: u64,
    /// How many of its blocks were imports whose size the driver did not tell.
    #[serde(skip_serializing_if = "is_zero")]
    pub unsized_blocks: u64,
    /// One for each window in which its live bytes moved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<Level>,
    /// Its blocks that are live, or that lived through a whole window.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lifetimes: Vec<Lifetime>,
    /// The first few stacks that freed its blocks, and how many each freed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub freed_by: Vec<(StackId, u64)>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The times that a place ran out of memory. Failures with no recovery between them are one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutOfMemory {
    pub first: Option<Shortage>,
    /// The latest, if the program has not got past it.
    pub unrecovered: Option<Shortage>,
    pub recoveries: u64,
    /// The size of the latest failed request, and the allocations that have succeeded since.
    pub latest_refusal: Bytes,
    pub successes_since: u64,
}

/// The state of a place when an allocation was refused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shortage {
    pub call: Call,
    /// The failures that followed before any recovery.
    pub fallout: u64,
    pub holders: Vec<(StackId, Holding)>,
    /// The latest reading until then.
    pub reading: Option<Reading>,
    /// If the allocator that refused said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free_on_card: Option<Bytes>,
    /// Only for the driver's heap on a device. Release 1 stored none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instant: Option<Instant>,
}

/// A device's live blocks at a refusal, which may be later than any reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instant {
    pub backing: Backing,
    pub pools: Option<PoolUse>,
    /// Not yet held to what the pools had idle.
    pub gaps: Gaps,
    /// The stacks with several live blocks, each larger than the one before.
    pub ever_larger: Vec<StackId>,
}

/// The calls that failed from one stack with one result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub first: Call,
    pub count: u64,
    pub largest: Bytes,
    pub total: Bytes,
}

/// Live bytes over the whole run, in buckets of equal width that start at time zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Each bucket spans 2 to this power nanoseconds.
    pub width_log2: u8,
    pub buckets: Vec<Bucket>,
}

/// The exact extremes within a bucket, and the level at its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[Bytes; 3]", into = "[Bytes; 3]")]
pub struct Bucket {
    pub low: Bytes,
    pub high: Bytes,
    pub last: Bytes,
}

impl From<[Bytes; 3]> for Bucket {
    fn from([low, high, last]: [Bytes; 3]) -> Self {
        Self { low, high, last }
    }
}

impl From<Bucket> for [Bytes; 3] {
    fn from(bucket: Bucket) -> Self {
        [bucket.low, bucket.high, bucket.last]
    }
}
