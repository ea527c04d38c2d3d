//! PyTorch's memory snapshots: a final state, and for each device a trace of what led to it.

mod emit;
mod frames;
mod labels;
mod parse;
mod rewind;
mod segments;

use std::io::Read;

use vramtrace_format::{Address, Bytes, Cache, Item, Slab, StackId, Stream};

use crate::{ImportError, pickle};
use labels::LabelId;

/// The key under which an export says where it came from.
pub const EXPORT_KEY: &str = "vramtrace";
/// The outermost frame of every stack in an export of simulated figures.
pub const SIMULATED_FRAME: &str = "SIMULATED by vramtrace, not from a GPU";

pub fn read(input: impl Read) -> Result<impl Iterator<Item = Item>, ImportError> {
    let (arena, root) = pickle::decode(input)?;
    Ok(emit::items(parse::snapshot(&arena, root)?))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Allocate,
    RequestFree,
    Free,
    Reserve,
    Release,
    /// Its address is what was free on the card.
    Refuse,
    Annotate,
}

#[derive(Clone, Copy)]
struct Entry {
    action: Action,
    /// Unix microseconds, or its position in a trace that has no times. Zero if it has none itself.
    stamp: u64,
    address: Address,
    size: Bytes,
    stream: Stream,
    stack: StackId,
    label: LabelId,
}

#[derive(Default)]
struct DeviceTrace {
    entries: Vec<Entry>,
    /// The blocks that were live at the end.
    last: Vec<Entry>,
    cache: Option<Cache>,
    /// At the end.
    segments: Vec<Slab>,
}

struct Annotation {
    stamp: u64,
    name: String,
    is_start: bool,
}

/// What a free size that is not known is written as.
const UNKNOWN_FREE: Address = Address(u64::MAX);
