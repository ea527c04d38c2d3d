//! What happens in a run, in the order in which it took effect.

use serde::{Deserialize, Serialize};

use crate::{
    Address, Api, Bytes, DeviceSample, Fingerprint, Framework, GpuWork, HeapFact, HostSample, Nanos, Place,
    StackId, StepId, StepKinds, StepStart, Tag, TagEstimate, TagSetId, Telemetry, ThreadId, Use,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Allocation(Call),
    /// Its `size` and `place` are those of the block that it names.
    Free(Call),
    Note(Nanos, Box<Note>),
}

impl Event {
    pub fn time(&self) -> Nanos {
        match self {
            Self::Allocation(call) | Self::Free(call) => call.time,
            Self::Note(time, _) => *time,
        }
    }
}

/// A rare event. Readers pass over the kinds that they do not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Note {
    /// The program's `cuInit` failed.
    InitFailed(Call),
    DeviceSample(DeviceSample),
    HostSample(HostSample),
    /// The totals so far.
    Work(GpuWork),
    /// What a sub-allocator says of itself.
    Heap {
        place: Place,
        fact: HeapFact,
    },
    /// Only in a monitor's log, which has no calls.
    Telemetry(Telemetry),
    /// Comes before the first use of the set.
    TagSet {
        id: TagSetId,
        tags: Vec<Tag>,
    },
    Mark {
        name: String,
    },
    /// It replaces an earlier one for the same tag.
    Estimate(TagEstimate),
    StepBegan(StepStart),
    /// The steps inside it have ended before.
    StepEnded {
        id: StepId,
    },
    /// The recorder had no memory to follow this many blocks, and the events cannot make up for it: a call
    /// ended blocks that it did not name, or the calls of several threads may have overlapped.
    LostTrack {
        blocks: u64,
    },
    /// Follows the load of a module.
    CodeLoaded {
        module: Address,
        fingerprint: Fingerprint,
    },
    /// Calls overlapped, so the true peak so far may be this far from the recorded one.
    Overlap {
        place: Place,
        below: Bytes,
        above: Bytes,
    },
    /// A block from before the recording joined its process was freed. Its size is zero if that is not known.
    EarlierFreed {
        place: Place,
        size: Bytes,
    },
    /// Not rare, so a table has columns for it.
    Use(Use),
    /// The program is about to wait for the GPU. Only some waits are noted: the first 128, and then ever fewer.
    Synchronising,
    #[serde(other)]
    Unknown,
}

/// One call to the driver, successful or not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub time: Nanos,
    pub thread: ThreadId,
    pub stack: StackId,
    pub api: Api,
    pub place: Place,
    pub stream: Stream,
    pub address: Address,
    pub size: Bytes,
    pub result: CallResult,
    /// These three are for allocations.
    #[serde(default)]
    pub tags: TagSetId,
    /// In a checkpoint, the innermost of its steps that is still open.
    #[serde(default)]
    pub step: StepId,
    /// Only in a checkpoint: the kinds of its steps that have ended.
    #[serde(default)]
    pub outlived: StepKinds,
    /// What a tensor's block has beyond the size that was asked for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rounding_bytes: u32,
}

// Eight bytes more make recording and reporting 5 to 10% slower.
const _: () = assert!(size_of::<Call>() <= 72);

fn is_zero(bytes: &u32) -> bool {
    *bytes == 0
}

impl Call {
    /// The address as the program knows it.
    #[inline]
    pub fn device_address(&self) -> Address {
        let is_tensor = Framework::of(self.api).is_some() && self.result.succeeded();
        if is_tensor { self.address.toggle_tensor_mark() } else { self.address }
    }

    /// The addresses that the block takes, with its rounding.
    #[inline]
    pub fn extent(&self) -> std::ops::Range<Address> {
        let start = self.device_address();
        start..Address(start.0.saturating_add(self.size.0).saturating_add(self.rounding_bytes.into()))
    }

    /// `None` for an import whose size the driver did not tell. It is stored as 0, and by release 1 as 1.
    #[inline]
    pub fn known_size(&self) -> Option<Bytes> {
        (self.size.0 > 1 || self.place != Place::Imported).then_some(self.size)
    }
}

/// A `CUresult`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallResult(pub u32);

impl CallResult {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);

    pub fn succeeded(self) -> bool {
        self == Self::SUCCESS
    }
}

/// A stream's handle, in which CUDA has 1 and 2 for the default streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stream(u64);

impl Stream {
    /// The call takes no stream.
    pub const NONE: Self = Self(0);
    pub const LEGACY: Self = Self(1);
    /// The calling thread's own default stream.
    pub const PER_THREAD: Self = Self(2);

    /// `None` unless the program created it.
    #[inline]
    pub fn handle(self) -> Option<u64> {
        (self > Self::PER_THREAD).then_some(self.0)
    }
}

impl From<Stream> for u64 {
    #[inline]
    fn from(stream: Stream) -> Self {
        stream.0
    }
}

impl From<u64> for Stream {
    #[inline]
    fn from(code: u64) -> Self {
        Self(code)
    }
}
