//! Event types and the snapshot file (`.vram`). `docs/format.md` specifies the bytes.
//!
//! The recorder and every reader meet only here. This crate calls no driver and computes no figure.

mod append;
mod chunk;
mod columns;
mod definitions;
mod event;
mod framing;
mod names;
mod reader;
mod summary;
mod units;
mod varint;

pub use append::append;
pub use chunk::{Chunk, ChunkKind, EncodeError, Encoder, End, EventRun, MAX_EVENTS_PER_CHUNK};
pub use definitions::{BinaryIdentity, Definitions, Device, Frame, Module, Process, Source, Stack, Thread};
pub use event::{Api, Call, CallResult, Event, Note, Place, Stream};
pub use framing::{FORMAT_VERSION, file_header};
pub use names::{Location, NamedAddress, Names};
pub use reader::{Damage, Item, OpenError, Reader};
pub use summary::{Bucket, Checkpoint, Failures, History, Holding, PlaceSummary, StackSummary, Summary};
pub use units::{Address, Bytes, DeviceIndex, EventIndex, ModuleId, Nanos, StackId, ThreadId};
