//! Event types and the snapshot file (`.vram`). `docs/format.md` specifies the bytes.
//!
//! The recorder and every reader meet only here. This crate calls no driver and computes no figure.

mod api;
mod append;
mod chunk;
mod columns;
mod definitions;
mod event;
mod framing;
mod names;
mod place;
mod reader;
mod sample;
mod summary;
mod units;
mod varint;
mod windows;

pub use api::Api;
pub use append::append;
pub use chunk::{Chunk, ChunkKind, EncodeError, Encoder, End, EventRun, MAX_EVENTS_PER_CHUNK};
pub use definitions::{BinaryIdentity, Definitions, Device, Frame, Module, Process, Source, Stack, Thread};
pub use event::{Call, CallResult, Event, Note, Stream};
pub use framing::{FORMAT_VERSION, file_header};
pub use names::{Location, NamedAddress, Names};
pub use place::{ObjectKind, Place};
pub use reader::{Damage, Item, OpenError, Reader};
pub use sample::{
    Backing, CardMemory, DeviceSample, HostReading, HostSample, ProcessMemory, Reading, Readings, Series,
};
pub use summary::{
    Bucket, Checkpoint, Failures, History, Holding, OutOfMemory, PlaceSummary, Shortage, StackSummary,
    Summary,
};
pub use units::{Address, Bytes, DeviceIndex, EventIndex, ModuleId, Nanos, StackId, ThreadId};
pub use windows::{Ending, Level, Lifetime, Window, Windows};
