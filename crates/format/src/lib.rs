//! Event types and the snapshot file (`.vram`). `docs/format.md` specifies the bytes.
//!
//! The recorder and every reader meet only here. This crate calls no driver and computes no figure.

mod api;
mod bounds;
mod checkpoint;
mod chunk;
mod clock;
mod code;
mod columns;
mod coverage;
mod definitions;
mod earlier;
mod event;
mod framework;
mod framing;
mod heap;
mod marks;
mod names;
mod payload;
mod place;
mod pools;
mod reader;
mod sample;
mod seek;
mod steps;
mod stretch;
mod summary;
mod table;
mod tags;
mod units;
mod uses;
mod varint;
mod windows;
mod work;

pub use api::Api;
pub use bounds::PeakBounds;
pub use checkpoint::CheckpointWriter;
pub use chunk::{
    Chunk, ChunkKind, EncodeError, Encoder, End, EventRun, MAX_EVENTS_PER_CHUNK, PackedRun, Trimmed,
};
pub use clock::Clock;
pub use code::{Code, CodeCharges, Fingerprint, Kernels, LoadedModule};
pub use coverage::{Coverage, JoinedHeap, Provenance, UnreadLines};
pub use definitions::{
    BinaryIdentity, Caller, Definitions, Device, Frame, Module, Parts, Process, Source, Stack, Thread,
};
pub use earlier::{EarlierFrees, EarlierTotals};
pub use event::{Call, CallResult, Event, Note, Stream};
pub use framework::{Framework, Hook, HookProblem};
pub use framing::{FORMAT_VERSION, IN_USE_LOCK_OFFSET, file_header};
pub use heap::{Cache, HeapFact, Slab, SlabSet, Slabs, SubAllocator};
pub use marks::{Holders, MarkCount, MarkCounts, Marks, State};
pub use names::{Location, NamedAddress, Names};
pub use place::{ObjectKind, Place};
pub use pools::{CrossedFrees, Gaps, LastingGaps, Pin, PoolUse, PoolWaits};
pub use reader::{Damage, Glance, Item, OpenError, Reader, Stored};
pub use sample::{
    Backing, CardMemory, DeviceSample, HostReading, HostSample, ProcessMemory, ProcessUse, Reading, Readings,
    Series, Telemetry,
};
pub use seek::{Archive, Player};
pub use steps::{
    HighestStep, OpenStep, Outlived, StepFigures, StepKind, StepKinds, StepLevel, StepStart, Steps,
};
pub use stretch::{Fullest, Progress, Stretch, StretchBody, StretchHead};
pub use summary::{
    Bucket, Checkpoint, Failures, History, Holding, Instant, Managed, OutOfMemory, OverBudget, PlaceSummary,
    Shortage, StackSummary, Summary,
};
pub use table::TimeRounder;
pub use tags::{Tag, TagEstimate, TagSummary, Tags};
pub use units::{
    Address, Bytes, DeviceIndex, EventIndex, ModuleId, Nanos, StackId, StepId, SubAllocatorId, TagId,
    TagSetId, ThreadId,
};
pub use uses::{Access, Use};
pub use windows::{Ending, Level, Lifetime, Window, Windows};
pub use work::{GpuWork, Work};
