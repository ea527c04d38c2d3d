//! Each process's memory over the time of its job.

use vramtrace_format::{Bytes, DeviceIndex, Nanos};

use crate::Report;

/// One process on one GPU, or one GPU of a log, on the job's clock.
pub struct Lane {
    pub index: DeviceIndex,
    pub peak: Bytes,
    pub peak_seconds: f64,
    /// The highest level in each of some equal spans of the job. `None` where the recording is not.
    pub highs: Vec<Option<Bytes>>,
}

/// From the start of the job to the end of its last recording.
pub fn duration<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Nanos {
    reports.into_iter().map(end_of).max().unwrap_or_default()
}

pub(super) fn end_of(report: &Report) -> Nanos {
    report.clock.offset() + Nanos((report.duration_seconds * 1e9).ceil() as u64)
}

pub fn lanes(report: &Report, job_duration: Nanos, columns: usize) -> Vec<Lane> {
    let (start, end) = (report.clock.offset(), end_of(report));
    let highs = |high: &dyn Fn(Nanos, Nanos) -> Option<Bytes>| {
        let edge =
            |column: usize| Nanos((u128::from(job_duration.0) * column as u128 / columns as u128) as u64);
        let spans = (0..columns).map(|column| (edge(column), edge(column + 1)));
        spans
            .map(|(from, to)| high(from - start, to - start).filter(|_| to >= start && from <= end))
            .collect()
    };
    let recorded = report.gpus().filter_map(|gpu| {
        let (index, held) = gpu.gpu().zip(gpu.held.as_ref())?;
        Some(Lane {
            index,
            peak: held.peak.bytes,
            peak_seconds: held.peak_seconds,
            highs: highs(&|from, to| held.timeline.high(from, to)),
        })
    });
    let logged = report.logs.iter().filter_map(|gpu| {
        let track = gpu.log.memory_track();
        let highs = highs(&|from, to| Some(Bytes(gpu.log.highs(track, from, to, 1)[0]? as u64)));
        Some(Lane {
            index: gpu.device.index,
            peak: gpu.log.peak()?,
            peak_seconds: gpu.log.spread(track)?.maximum_seconds,
            highs,
        })
    });
    recorded.chain(logged).collect()
}
