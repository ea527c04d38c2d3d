//! Keeps a whole run in a bounded number of buckets, by doubling their width as time passes.

use vramtrace_format::{Bucket, Bytes, History, Nanos};

const MAX_BUCKETS: u64 = 1024;

/// Notes that the level is `live` from `time` on. Times must not decrease.
#[inline(always)]
pub fn record(history: &mut History, time: Nanos, live: Bytes) {
    if bucket_of(history, time) >= history.buckets.len() as u64 {
        extend(history, time);
    }
    if let Some(bucket) = history.buckets.last_mut() {
        *bucket = merge(*bucket, flat(live));
    }
}

#[cold]
fn extend(history: &mut History, time: Nanos) {
    while bucket_of(history, time) >= MAX_BUCKETS {
        coarsen(history);
    }
    let needed = bucket_of(history, time) as usize + 1;
    if history.buckets.len() < needed {
        let level = history.buckets.last().map_or(Bytes(0), |bucket| bucket.last);
        history.buckets.resize(needed, flat(level));
    }
}

fn bucket_of(history: &History, time: Nanos) -> u64 {
    time.0.checked_shr(history.width_log2.into()).unwrap_or(0)
}

fn coarsen(history: &mut History) {
    history.width_log2 += 1;
    let pairs = history.buckets.chunks(2);
    history.buckets = pairs.filter_map(|pair| pair.iter().copied().reduce(merge)).collect();
}

fn flat(level: Bytes) -> Bucket {
    Bucket { low: level, high: level, last: level }
}

fn merge(earlier: Bucket, later: Bucket) -> Bucket {
    Bucket { low: earlier.low.min(later.low), high: earlier.high.max(later.high), last: later.last }
}
