//! Works out the process's share of a card at a sample, and splits the part that no allocation shows.

use vramtrace_format::{Bytes, ProcessMemory, Reading, Readings};

use crate::backing::reserved;
use crate::code;

/// Fills in a reading's `process`, `contexts` and `code`. False if the sample says nothing of the process.
pub fn work_out(readings: &mut Readings, reading: &mut Reading, code_pieces: u64) -> bool {
    let previous = readings.latest.filter(|previous| previous.process.is_some());
    // In a container, a PID from outside can match by chance. Its size gives it away.
    let least = reading.backing.direct + reading.backing.pools + reading.backing.graphs;
    let has_been_listed = previous.filter(|previous| previous.sample.process != ProcessMemory::Unavailable);
    let mut sees_its_contexts = true;
    reading.process = match (reading.sample.process, card_used(reading), has_been_listed) {
        (ProcessMemory::Measured(listed), ..) if listed >= least => Some(listed),
        (ProcessMemory::NotRead, used, _) if used.is_none() || reading.sample.is_from_release_1() => {
            return false;
        }
        // Until the next listing, the other processes are taken to stand still.
        (ProcessMemory::NotRead, Some(used), Some(previous)) => {
            let Some(used_before) = card_used(&previous) else { return false };
            let carried = previous.process.unwrap_or_default() + used - used_before;
            Some(carried.max(taken(reading)).min(used))
        }
        (_, used, _) => {
            reading.sample.process = ProcessMemory::Unavailable;
            used.map(|used| infer(readings, reading, previous.as_ref(), used, &mut sees_its_contexts))
        }
    };
    if reading.process.is_some() {
        reading.earlier =
            (reading.sample.is_joined() && sees_its_contexts).then(|| earlier(reading, previous.as_ref()));
        split(readings, reading, previous.as_ref(), sees_its_contexts, code_pieces);
    }
    if is_listed(reading) && !reading.sample.is_from_release_1() {
        correct_since_listing(readings, reading);
    }
    true
}

pub fn is_absent(reading: &Reading) -> bool {
    reading.sample.contexts == 0 && taken(reading) == Bytes(0) && !reading.sample.is_joined()
}

pub fn is_listed(reading: &Reading) -> bool {
    matches!(reading.sample.process, ProcessMemory::Measured(_))
}

/// For a process that NVML has no figure for: all that the card has gained since the process came.
fn infer(
    readings: &mut Readings,
    reading: &Reading,
    previous: Option<&Reading>,
    used: Bytes,
    sees_its_contexts: &mut bool,
) -> Bytes {
    let beside_blocks = used - taken(reading);
    let has_same_contexts = |previous: &Reading| previous.sample.contexts == reading.sample.contexts;
    let others = match (readings.others_at_start, previous) {
        _ if is_absent(reading) => beside_blocks,
        // The process was there before the first reading, so its contexts cannot be told from the others.
        (None, _) => {
            *sees_its_contexts = false;
            beside_blocks
        }
        (Some(others), Some(previous)) if previous.contexts.is_none() => {
            *sees_its_contexts = false;
            if has_same_contexts(previous) { others } else { beside_blocks - hidden(previous) }
        }
        (Some(others), _) => others,
    };
    // If they would leave no room for what this process surely has, some have gone.
    let kept = previous.filter(|previous| previous.sample.contexts <= reading.sample.contexts);
    let others = others.min(beside_blocks - kept.and_then(|previous| previous.contexts).unwrap_or_default());
    readings.others_at_start = Some(others);
    used - others
}

/// At first it is all that the recorded blocks and the pools do not explain. It can only shrink.
fn earlier(reading: &Reading, previous: Option<&Reading>) -> Bytes {
    let beside_blocks = reading.process.unwrap_or_default() - taken(reading);
    let left = |previous: &Reading| {
        let has_lost_a_context = reading.sample.contexts < previous.sample.contexts;
        let later = previous.contexts.filter(|_| !has_lost_a_context).unwrap_or_default() + previous.code;
        Some(previous.earlier?.min(beside_blocks - later))
    };
    previous.and_then(left).unwrap_or(beside_blocks)
}

/// What appears or goes with a context is the contexts', and what does with code is the code's.
fn split(
    readings: &mut Readings,
    reading: &mut Reading,
    previous: Option<&Reading>,
    sees_its_contexts: bool,
    code_pieces: u64,
) {
    let (now, before) = (hidden(reading), previous.map_or(Bytes(0), hidden));
    let kept = previous.and_then(|previous| previous.contexts);
    let has_same_contexts = previous.is_some_and(|previous| all_contexts(previous) == all_contexts(reading));
    let is_first_listing = is_listed(reading)
        && readings.last_listed.is_none_or(|listed| all_contexts(&listed) != all_contexts(reading));
    reading.contexts = sees_its_contexts.then(|| match kept {
        _ if reading.sample.contexts == 0 => Bytes(0),
        // A neighbour may have swollen a figure that was not from a listing.
        Some(kept) if has_same_contexts && is_first_listing => kept.min(now),
        Some(kept) if has_same_contexts => kept,
        _ => (kept.unwrap_or_default() + now - before).min(now),
    });
    let room = now - reading.contexts.unwrap_or_default();
    let room_before = if has_same_contexts { before - kept.unwrap_or_default() } else { room };
    let code = previous.map_or(Bytes(0), |previous| previous.code);
    reading.code = code::charge(&mut readings.code, code_pieces, code, room_before, room).min(room);
}

/// The readings since the listing before went by the card's figure. This listing shows how much of the
/// card's movement was the process's own, and they are held to that.
fn correct_since_listing(readings: &mut Readings, listed: &Reading) {
    let earlier = readings.last_listed.replace(*listed);
    let (from, to) = (earlier.as_ref().map_or(Bytes(0), unexplained), unexplained(listed));
    let others = |reading: &Reading| Some(card_used(reading)? - reading.process?);
    let have_others_moved = earlier.is_none_or(|earlier| others(&earlier) != others(listed));
    let is_since =
        |reading: &Reading| !is_listed(reading) && earlier.is_none_or(|earlier| reading.time >= earlier.time);
    if listed.sample.is_joined() {
        readings.others_at_start = others(listed);
    }
    let correct = |reading: &mut Reading| {
        // It left out what the process had before its first reading, which would now look like growth.
        if reading.contexts.is_none() {
            reading.process = None;
        }
        let Some(process) = reading.process else { return };
        let found = unexplained(reading);
        let corrected = process - found + found.clamp(from.min(to), from.max(to));
        reading.process = Some(corrected);
        if !have_others_moved && corrected == process && reading.sample.process == ProcessMemory::NotRead {
            reading.sample.process = ProcessMemory::Measured(process);
        }
    };
    readings.series.kept.iter_mut().rev().take_while(|reading| is_since(reading)).for_each(correct);
    readings.fullest.iter_mut().filter(|reading| is_since(reading)).for_each(correct);
}

/// Without the process's managed memory, which NVML's figure for a process leaves out too.
fn card_used(reading: &Reading) -> Option<Bytes> {
    Some(reading.sample.card?.used - reading.managed_on_card.unwrap_or_default())
}

fn all_contexts(reading: &Reading) -> [u32; 2] {
    [reading.sample.contexts, reading.sample.green_contexts]
}

fn taken(reading: &Reading) -> Bytes {
    reserved(&reading.backing, &reading.sample)
}

/// What the process has beyond its blocks, its pools, and what it had before the recording.
fn hidden(reading: &Reading) -> Bytes {
    reading.process.unwrap_or_default() - taken(reading) - reading.earlier.unwrap_or_default()
}

fn unexplained(reading: &Reading) -> Bytes {
    hidden(reading) - reading.contexts.unwrap_or_default() - reading.code
}
