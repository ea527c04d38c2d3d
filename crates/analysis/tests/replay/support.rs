//! Events, and the items of a file that holds them.

use vramtrace_analysis::{OwnershipRules, Recording, Replay, Report, When};
use vramtrace_format::*;
use vramtrace_tally::Tally;

pub const GPU: Place = Place::Device(DeviceIndex(0));

pub fn call(time: u64, place: Place, address: u64, size: u64) -> Call {
    Call { time: Nanos(time), place, address: Address(address), size: Bytes(size), ..Call::default() }
}

pub fn note(time: u64, note: Note) -> Event {
    Event::Note(Nanos(time), Box::new(note))
}

pub fn item(chunk: Chunk) -> Item {
    Item::Chunk(Source::Simulator, chunk)
}

pub fn whole(events: &[Event]) -> Vec<Item> {
    vec![run(events, 0), end(events)]
}

/// The events in `lost` are missing, and a checkpoint stands for them.
pub fn with_gap(events: &[Event], lost: std::ops::Range<usize>) -> Vec<Item> {
    let checkpoint = item(Chunk::Checkpoint(checkpoint(&events[..lost.end])));
    vec![run(&events[..lost.start], 0), checkpoint, run(events, lost.end), end(events)]
}

pub fn checkpoint(events: &[Event]) -> Checkpoint {
    let mut tally = Tally::default();
    events.iter().for_each(|event| _ = tally.apply(event));
    tally.checkpoint()
}

pub fn replay(items: Vec<Item>, moments: &[When]) -> Recording {
    let mut replay = Replay::with_moments(moments.iter().cloned());
    items.into_iter().for_each(|item| replay.feed(item));
    replay.recording().unwrap()
}

pub fn report(items: Vec<Item>) -> Report {
    Report::new(&replay(items, &[]), &OwnershipRules::default())
}

fn run(events: &[Event], first: usize) -> Item {
    item(Chunk::Events(EventRun { first: EventIndex(first as u64), events: events[first..].to_vec() }))
}

fn end(events: &[Event]) -> Item {
    item(Chunk::End(End { time: events.last().unwrap().time(), events: EventIndex(events.len() as u64) }))
}
