//! Memory that a pool holds and cannot use, or gives back only to take it again.

use vramtrace_analysis::{HeapName, OtherStream, Pinner};
use vramtrace_format::{Bytes, Clock, Stream};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted};

use super::Wording;
use crate::sentences::phrases::whereabouts;

pub const SEPARATE_LIFETIMES: &str =
    "Allocate the long-lived blocks before the short-lived ones, or from a pool of their own.";
pub const ORDER_THE_STREAMS: &str = "Free each block on the stream that allocates next, or have that stream wait for \
                                     an event that is recorded after the free.";

pub fn fragmented(
    idle: Bytes,
    live: Bytes,
    seconds: Option<f64>,
    pinner: &Pinner,
    heap: &HeapName,
    clock: Clock,
) -> Wording {
    let when = seconds.map_or("the end".to_owned(), |seconds| clock.moment(seconds));
    Wording::new(format!(
        "The memory pool {} is fragmented, which is not a leak: at {when}, about {} was idle in gaps between its {} of \
         live blocks.",
        whereabouts(heap),
        bytes(idle),
        bytes(live)
    ))
    .with([pinned(pinner)])
    .next(SEPARATE_LIFETIMES)
}

pub fn churn(
    [after_falls, waits]: [u64; 2],
    fall: Bytes,
    threshold: Bytes,
    high_water: Bytes,
    heap: &HeapName,
) -> Wording {
    Wording::new(format!(
        "The memory pool {} gives memory back at each synchronisation and then takes it from the card again, which \
         is slow. About {} was idle at {} of the {} that were looked at.",
        whereabouts(heap),
        bytes(fall),
        count(after_falls),
        counted(waits, "synchronisation"),
    ))
    .with([format!("Its release threshold is {}, and it grew to {}.", bytes(threshold), bytes(high_water))])
    .next(format!(
        "Set CU_MEMPOOL_ATTR_RELEASE_THRESHOLD to {} or more with cuMemPoolSetAttribute. The pool then keeps that \
         memory from other processes.",
        high_water.0
    ))
}

pub fn pinned(Pinner { site, idle }: &Pinner) -> String {
    format!(
        "The live blocks from {} pin {} of it. A pool gives back only chunks with no live block, so a trim does not help.",
        site.label(),
        bytes(*idle)
    )
}

pub fn other_stream(frees: &OtherStream, most_reserved: Bytes, most_live: Bytes, heap: &HeapName) -> Wording {
    Wording::new(format!(
        "Not a leak: blocks that were freed on another stream grew the memory pool {} to {}, although at most {} \
         was ever live in it.",
        whereabouts(heap),
        bytes(most_reserved),
        bytes(most_live)
    ))
    .with([crossed(frees)])
    .next(ORDER_THE_STREAMS)
}

pub fn crossed(frees: &OtherStream) -> String {
    let is_per_thread = [frees.freed_on, frees.allocated_on] == [Stream::PER_THREAD; 2];
    format!(
        "{} freed {} ({}) on {}, which {} had allocated on {}. A pool cannot reuse such a block until the \
         allocating stream has waited for the free.",
        frees.site.label(),
        counted(frees.blocks.count, "block"),
        bytes(frees.blocks.bytes),
        stream(frees.freed_on),
        frees.allocated_at.label(),
        if is_per_thread { "another thread's".to_owned() } else { stream(frees.allocated_on) },
    )
}

fn stream(stream: Stream) -> String {
    match stream.handle() {
        Some(handle) => format!("stream {handle:#x}"),
        None if stream == Stream::PER_THREAD => "its thread's default stream".to_owned(),
        None => "the default stream".to_owned(),
    }
}
