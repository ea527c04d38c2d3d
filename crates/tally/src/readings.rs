//! Sets each sample beside the state of the run, and keeps a bounded selection of the results.

use vramtrace_format::{Backing, Bytes, DeviceSample, Nanos, ProcessMemory, Reading, Readings, Series};

use crate::backing::reserved;
use crate::{managed, share};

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
    code_pieces: u64,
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
    let managed_on_card = managed::on_card(readings, &sample, backing.managed, reserved);
    let mut reading = Reading { time, sample, backing, managed_on_card, live_objects, ..Reading::default() };
    if !share::work_out(readings, &mut reading, code_pieces) {
        return false;
    }
    readings.latest = Some(reading);
    if sample.contexts > 0 {
        readings.last_with_context = Some(reading);
    }
    if !share::is_absent(&reading) {
        append(&mut readings.series, reading);
        let fullness = |reading: &Reading| {
            let Backing { direct, pools, graphs, managed, .. } = reading.backing;
            let on_card =
                reading.process.map(|process| process + reading.managed_on_card.unwrap_or_default());
            (direct + pools + graphs + managed, share::is_listed(reading), on_card)
        };
        if readings.fullest.is_none_or(|fullest| fullness(&reading) > fullness(&fullest)) {
            readings.fullest = Some(reading);
        }
    }
    true
}
