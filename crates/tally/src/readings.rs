//! Sets each sample beside the state of the run, and keeps a bounded selection of the results.

use vramtrace_format::{Backing, Bytes, DeviceSample, Nanos, ProcessMemory, Reading, Readings, Series};

const MAX_KEPT: usize = 256;

pub fn append<T: Copy + Default>(series: &mut Series<T>, item: T) {
    if series.kept.len() >= MAX_KEPT {
        series.kept = series.kept.iter().step_by(2).copied().collect();
        series.stride_log2 = series.stride_log2.saturating_add(1);
    }
    if series.seen.trailing_zeros() >= series.stride_log2.into() {
        series.kept.push(item);
    }
    series.seen = series.seen.saturating_add(1);
    series.last = Some(item);
}

/// What the process is known to have taken from the card, for its allocations and in its pools.
pub fn reserved(backing: &Backing, sample: &DeviceSample) -> Bytes {
    let at_least = |reserved: Option<Bytes>, live: Bytes| reserved.unwrap_or_default().max(live);
    backing.direct_pages
        + at_least(sample.pools_reserved, backing.pools)
        + at_least(sample.graphs_reserved, backing.graphs)
}

/// A caching allocator is a pool that NVML knows nothing of.
pub fn of_cache(reserved: Bytes) -> DeviceSample {
    DeviceSample {
        process: ProcessMemory::Unavailable,
        pools_reserved: Some(reserved),
        contexts: 1,
        is_steady: true,
        ..DeviceSample::default()
    }
}

/// True if the sample became the latest reading.
pub fn record(
    readings: &mut Readings,
    sample: DeviceSample,
    backing: Backing,
    live_objects: [u64; 4],
    time: Nanos,
) -> bool {
    readings.peak_card_used = readings.peak_card_used.max(sample.card.map(|card| card.used + card.reserved));
    readings.peak_reserved = readings.peak_reserved.max(sample.pool_high_water);
    // A pool that holds less than is live in it grew after it was asked.
    let is_outdated =
        sample.pools_reserved.is_some_and(|pools| pools < backing.pools && !sample.may_miss_a_pool);
    if !sample.is_steady || is_outdated {
        return false;
    }
    let reserved = reserved(&backing, &sample);
    readings.peak_reserved = readings.peak_reserved.max(reserved);
    let is_absent = sample.contexts == 0 && reserved == Bytes(0);
    let previous = readings.latest.filter(|previous| previous.process.is_some());
    let mut contexts_are_known = previous.is_none_or(|previous| previous.contexts.is_some());

    // In a container, a PID from outside can match by chance. Its size gives it away.
    let is_plausible = |listed: Bytes| listed >= backing.direct + backing.pools + backing.graphs;
    let mut sample = sample;
    let process = match (sample.process, sample.card) {
        (ProcessMemory::NotRead, _) => return false,
        (ProcessMemory::Measured(listed), _) if is_plausible(listed) => Some(listed),
        (_, card) => {
            sample.process = ProcessMemory::Unavailable;
            card.map(|card| {
                if is_absent || readings.others_at_start.is_none() {
                    // Unless the process is absent, its contexts cannot be told from the others.
                    contexts_are_known = is_absent;
                    readings.others_at_start = Some(card.used - reserved);
                }
                // If they would leave no room for what this process surely has, some have gone.
                let kept_contexts = previous
                    .filter(|previous| previous.sample.contexts <= sample.contexts)
                    .and_then(|previous| previous.contexts);
                let at_most = card.used - reserved - kept_contexts.unwrap_or_default();
                readings.others_at_start = readings.others_at_start.min(Some(at_most));
                card.used - readings.others_at_start.unwrap_or_default()
            })
        }
    };
    let contexts = process.filter(|_| contexts_are_known).map(|process| match previous {
        _ if sample.contexts == 0 => Bytes(0),
        None => process - reserved,
        Some(previous) if previous.sample.contexts == sample.contexts => {
            previous.contexts.unwrap_or_default()
        }
        Some(previous) => {
            let hidden_before =
                previous.process.unwrap_or_default() - self::reserved(&previous.backing, &previous.sample);
            let hidden = process - reserved;
            (previous.contexts.unwrap_or_default() + hidden - hidden_before).min(hidden)
        }
    });

    let reading = Reading { time, sample, backing, process, contexts, live_objects };
    readings.latest = Some(reading);
    if sample.contexts > 0 {
        readings.last_with_context = Some(reading);
    }
    if !is_absent {
        append(&mut readings.series, reading);
        let fullness = |reading: &Reading| {
            let Backing { direct, pools, graphs, .. } = reading.backing;
            (direct + pools + graphs, reading.process)
        };
        if readings.fullest.is_none_or(|fullest| fullness(&reading) > fullness(&fullest)) {
            readings.fullest = Some(reading);
        }
    }
    true
}
