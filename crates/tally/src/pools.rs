//! Follows why a device's pools hold more than is live in them: gaps between blocks, and frees on other streams.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use vramtrace_format::{
    Api, Bytes, Call, CrossedFrees, Gaps, Holding, LastingGaps, Nanos, Pin, PoolUse, Reading, StackId, Stream,
};

/// A pool takes memory from the card, and gives it back, in chunks of this size.
const CHUNK_BYTES: u64 = 32 << 20;
const MAX_LISTED_STACKS: usize = 16;
/// Gaps are followed from this size, if they are one part in this many of what the pools reserve.
const MIN_GAPS: Bytes = Bytes(256 << 20);
const GAPS_DIVISOR: u64 = 4;
/// A survey looks at every live block. Beyond this many, it waits for a call for each few of them.
const BLOCKS_SURVEYED_FREELY: u64 = 4096;
const BLOCKS_SURVEYED_PER_CALL: u64 = 4;

#[inline]
pub fn is_pooled(block: &Call) -> bool {
    matches!(block.api, Api::MemAllocAsync | Api::MemAllocFromPoolAsync)
}

/// `live` is what is now live in the pools.
#[inline]
pub fn allocate(pools: &mut Option<PoolUse>, call: &Call, live: Bytes, time: Nanos) {
    let pools = pools.get_or_insert_with(|| PoolUse { stream: call.stream, ..PoolUse::default() });
    pools.has_other_streams |= call.stream != pools.stream;
    pools.most_live = pools.most_live.max(live);
    pools.waits.high = pools.waits.high.max(live);
    count_call(pools, time);
}

#[inline]
pub fn free(pools: &mut PoolUse, block: &Call, free: &Call, time: Nanos) {
    count_call(pools, time);
    let is_own_stream =
        free.stream == block.stream && (free.stream != Stream::PER_THREAD || free.thread == block.thread);
    if !is_own_stream && free.api == Api::MemFreeAsync {
        count_crossed_free(&mut pools.crossed_frees, block, free);
    }
}

/// The program waits for the GPU while `live` is live in the pools.
pub fn wait(PoolUse { waits, .. }: &mut PoolUse, live: Bytes) {
    let fall = std::mem::replace(&mut waits.high, live) - live;
    waits.noted = waits.noted.saturating_add(1);
    // Less might not leave a whole chunk idle.
    if fall.0 >= 2 * CHUNK_BYTES {
        waits.after_falls += Holding::block(fall);
    }
}

#[inline]
fn count_call(pools: &mut PoolUse, time: Nanos) {
    pools.last_call = time;
    pools.calls_since_survey = pools.calls_since_survey.saturating_add(1);
}

fn count_crossed_free(list: &mut Vec<CrossedFrees>, block: &Call, free: &Call) {
    let blocks = Holding::block(block.size);
    if let Some(known) = list.iter_mut().find(|known| known.stack == free.stack) {
        return known.blocks += blocks;
    }
    let new = CrossedFrees {
        stack: free.stack,
        blocks,
        allocated_by: block.stack,
        allocated_on: block.stream,
        freed_on: free.stream,
    };
    if list.len() < MAX_LISTED_STACKS {
        list.push(new);
    } else if let Some(least) = list.iter_mut().min_by_key(|known| known.blocks.bytes)
        && least.blocks.bytes < block.size
    {
        *least = new;
    }
}

/// `blocks` is the device's live blocks, and `cost` the number that have to be looked at to find them.
pub fn survey(pools: &mut PoolUse, reading: &Reading, blocks: impl Iterator<Item = Call>, cost: u64) {
    let Some(reserved) = reading.sample.pools_reserved else { return };
    let (live, least) = (reading.backing.pools, MIN_GAPS.max(Bytes(reserved.0 / GAPS_DIVISOR)));
    let open = pools.gaps.as_ref().filter(|gaps| !gaps.have_closed);
    let found = match pools.calls_since_survey {
        _ if reserved - live < least => None,
        0 if open.is_some() => open.map(|open| open.gaps.clone()),
        calls if cost > BLOCKS_SURVEYED_FREELY.max(calls.saturating_mul(BLOCKS_SURVEYED_PER_CALL)) => return,
        _ => {
            pools.calls_since_survey = 0;
            Some(gaps(blocks))
        }
    };
    let since = open.map_or(reading.time, |open| open.since);
    match found
        .map(|gaps| Gaps { bytes: gaps.within(reserved - live), ..gaps })
        .filter(|gaps| gaps.bytes >= least)
    {
        Some(gaps) => {
            pools.gaps = Some(LastingGaps { gaps, live, since, until: reading.time, have_closed: false })
        }
        None => pools.gaps.iter_mut().for_each(|gaps| gaps.have_closed = true),
    }
}

/// The gaps among a device's live blocks.
pub fn gaps(blocks: impl Iterator<Item = Call>) -> Gaps {
    // What is used in each chunk at a block's end, and the oldest block there.
    let mut chunks = BTreeMap::<u64, (u64, (Nanos, StackId))>::new();
    for block in blocks.filter(is_pooled) {
        let (start, last) = (block.address.0, block.address.0.saturating_add(block.size.0.max(1) - 1));
        let ends = [start / CHUNK_BYTES, last / CHUNK_BYTES];
        for chunk in ends.into_iter().take(if ends[0] == ends[1] { 1 } else { 2 }) {
            let (used, oldest) = chunks.entry(chunk).or_insert((0, (block.time, block.stack)));
            let chunk_start = chunk * CHUNK_BYTES;
            *used += last.min(chunk_start + (CHUNK_BYTES - 1)) - start.max(chunk_start) + 1;
            *oldest = (*oldest).min((block.time, block.stack));
        }
    }
    let mut by_stack = BTreeMap::<StackId, Bytes>::new();
    for (used, (_, stack)) in chunks.into_values() {
        *by_stack.entry(stack).or_default() += Bytes(CHUNK_BYTES) - Bytes(used);
    }
    let bytes = by_stack.values().copied().sum();
    let mut pins: Vec<_> = by_stack.into_iter().map(|(stack, idle)| Pin { stack, idle }).collect();
    pins.sort_by_key(|pin| Reverse(pin.idle));
    pins.truncate(MAX_LISTED_STACKS);
    Gaps { bytes, pins }
}
