//! Several recordings as one job: on one clock, with each GPU's memory shared out among them.

use std::collections::BTreeMap;

use serde::Serialize;
use vramtrace_format::{Bytes, Clock, DeviceIndex, Nanos, Place, ProcessMemory, Reading};

use crate::Report;
use crate::walk::{Happening, Step};

/// When a recording began by the wall clock, and how long it is.
pub type Extent = (u64, Nanos);

/// How long after the start of the job each began. The job is the largest group that overlaps in
/// time, and the others have `None`.
pub fn offsets(extents: &[Option<Extent>]) -> Vec<Option<Nanos>> {
    let mut sorted: Vec<_> =
        extents.iter().flatten().map(|(start, length)| (*start, start.saturating_add(length.0))).collect();
    sorted.sort_unstable();
    let mut groups = Vec::<(usize, u64, u64)>::new();
    for (start, end) in sorted {
        match groups.last_mut().filter(|(_, _, until)| start <= *until) {
            Some((count, _, until)) => (*count, *until) = (*count + 1, end.max(*until)),
            None => groups.push((1, start, end)),
        }
    }
    let job = groups.into_iter().filter(|(count, ..)| *count > 1).max();
    let offset = |(start, _): Extent| {
        job.filter(|(_, from, until)| (*from..=*until).contains(&start))
            .map(|(_, from, _)| Nanos(start - from))
    };
    extents.iter().map(|extent| extent.and_then(offset)).collect()
}

pub fn clock(own: Clock, offset: Option<Nanos>) -> Clock {
    offset.map_or(own, |offset| Clock::Time { offset })
}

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

fn end_of(report: &Report) -> Nanos {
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
        let (index, held) = gpu.index.zip(gpu.held.as_ref())?;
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

/// A GPU that some of the job's processes used.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SharedGpu {
    pub uuid: String,
    pub name: Option<String>,
    /// The most that they had requested at one moment. It is the least that it can have been, if
    /// any of them lacks events.
    pub peak_bytes: Bytes,
    pub is_peak_exact: bool,
    /// These two are on the job's clock.
    pub peak_seconds: f64,
    pub ledger: Option<SharedLedger>,
    pub processes: Vec<Tenant>,
}

/// The card when the job's processes had most of it. With theirs, its lines add up to NVML's figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SharedLedger {
    pub seconds: f64,
    pub nvml_bytes: Bytes,
    pub driver_reserved_bytes: Bytes,
    /// Processes that are not in the job, or for which NVML has no figure.
    pub other_processes_bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tenant {
    /// Its position among the recordings.
    pub recording: usize,
    /// As that process numbered the GPU.
    pub index: DeviceIndex,
    pub pid: Option<u32>,
    pub bytes_at_peak: Option<Bytes>,
    /// NVML's latest figure for it, at the time of the ledger.
    pub bytes_in_ledger: Option<Bytes>,
}

/// `ranks` has the position and the report of each recording that is on the job's clock, and `walk`
/// goes through one of them.
pub fn shared_gpus<E, W: Iterator<Item = Result<Step, E>>>(
    ranks: &[(usize, &Report)],
    mut walk: impl FnMut(usize) -> Result<W, E>,
) -> Result<Vec<SharedGpu>, E> {
    let mut meters = BTreeMap::<&str, Meter<'_>>::new();
    for (recording, report) in ranks {
        for memory in report.devices.iter().filter(|memory| memory.held.is_some()) {
            if let (Some(uuid), Some(index)) = (&memory.uuid, memory.index) {
                meters
                    .entry(uuid)
                    .or_insert_with(|| Meter::new(uuid, &memory.name))
                    .add(*recording, index, report);
            }
        }
    }
    let mut meters: Vec<_> = meters.into_values().collect();
    let mut walks = Vec::new();
    for (recording, report) in ranks {
        if meters.iter().flat_map(|meter| &meter.gpu.processes).any(|tenant| tenant.recording == *recording) {
            let mut steps = walk(*recording)?;
            walks.push((*recording, report.clock.offset(), steps.next().transpose()?, steps));
        }
    }
    while let Some((recording, offset, next, steps)) = walks
        .iter_mut()
        .filter(|(_, _, next, _)| next.is_some())
        .min_by_key(|(_, offset, next, _)| next.as_ref().map(|step| step.time + *offset))
    {
        if let Some(step) = std::mem::replace(next, steps.next().transpose()?) {
            meters.iter_mut().for_each(|meter| meter.take(*recording, step.time + *offset, &step));
        }
    }
    Ok(meters.into_iter().map(Meter::finish).collect())
}

struct Meter<'a> {
    gpu: SharedGpu,
    /// One for each of the GPU's processes.
    states: Vec<State<'a>>,
    most_listed: Bytes,
}

struct State<'a> {
    report: &'a Report,
    end: Nanos,
    live: Bytes,
    listed: Option<Bytes>,
}

impl<'a> Meter<'a> {
    fn new(uuid: &str, name: &Option<String>) -> Self {
        let gpu = SharedGpu {
            uuid: uuid.to_owned(),
            name: name.clone(),
            peak_bytes: Bytes(0),
            is_peak_exact: true,
            peak_seconds: 0.0,
            ledger: None,
            processes: Vec::new(),
        };
        Self { gpu, states: Vec::new(), most_listed: Bytes(0) }
    }

    fn add(&mut self, recording: usize, index: DeviceIndex, report: &'a Report) {
        // A snapshot and the file that it was taken from are one process.
        let is_same = |state: &State<'_>| {
            (state.report.pid, state.report.started_unix_ns) == (report.pid, report.started_unix_ns)
        };
        if self.states.iter().any(is_same) {
            return;
        }
        self.gpu.is_peak_exact &= report.complete && report.detail_from_seconds.is_none();
        self.gpu.processes.push(Tenant {
            recording,
            index,
            pid: report.pid,
            bytes_at_peak: None,
            bytes_in_ledger: None,
        });
        self.states.push(State { report, end: end_of(report), live: Bytes(0), listed: Some(Bytes(0)) });
    }

    fn take(&mut self, recording: usize, time: Nanos, step: &Step) {
        let is_its = |tenant: &Tenant| {
            tenant.recording == recording && Some(Place::Device(tenant.index)) == step.place()
        };
        let Some(position) = self.gpu.processes.iter().position(is_its) else { return };
        // What a process leaves behind goes with it.
        self.states
            .iter_mut()
            .filter(|state| state.end < time)
            .for_each(|state| (state.live, state.listed) = (Bytes(0), Some(Bytes(0))));
        self.states[position].live = step.level;
        let together = self.states.iter().map(|state| state.live).sum();
        if together > self.gpu.peak_bytes {
            (self.gpu.peak_bytes, self.gpu.peak_seconds) = (together, time.as_seconds());
            self.gpu
                .processes
                .iter_mut()
                .zip(&self.states)
                .for_each(|(tenant, state)| tenant.bytes_at_peak = Some(state.live));
        }
        if let Happening::Reading(reading) = &step.what {
            self.read(position, time, reading);
        }
    }

    fn read(&mut self, position: usize, time: Nanos, reading: &Reading) {
        self.states[position].listed = match reading.sample.process {
            ProcessMemory::Measured(listed) => Some(listed),
            _ => None,
        };
        let listed: Bytes = self.states.iter().filter_map(|state| state.listed).sum();
        // The others' figures are a little older, and may no longer fit the card's.
        let card = reading.sample.card.filter(|card| listed <= card.used);
        let is_fuller = |used: Bytes| {
            self.gpu.ledger.is_none_or(|ledger| (listed, used) > (self.most_listed, ledger.nvml_bytes))
        };
        if let Some(card) = card.filter(|card| is_fuller(card.used + card.reserved)) {
            self.most_listed = listed;
            self.gpu.ledger = Some(SharedLedger {
                seconds: time.as_seconds(),
                nvml_bytes: card.used + card.reserved,
                driver_reserved_bytes: card.reserved,
                other_processes_bytes: card.used - listed,
            });
            self.gpu
                .processes
                .iter_mut()
                .zip(&self.states)
                .for_each(|(tenant, state)| tenant.bytes_in_ledger = state.listed);
        }
    }

    /// One process's own peak may be in events that have rolled off.
    fn finish(mut self) -> SharedGpu {
        for (position, state) in self.states.iter().enumerate() {
            let own = state
                .report
                .devices
                .iter()
                .find(|memory| memory.index == Some(self.gpu.processes[position].index));
            if let Some(held) = own
                .and_then(|memory| memory.held.as_ref())
                .filter(|held| held.peak.bytes > self.gpu.peak_bytes)
            {
                (self.gpu.peak_bytes, self.gpu.peak_seconds) =
                    (held.peak.bytes, held.peak_seconds + state.report.clock.offset().as_seconds());
                self.gpu.processes.iter_mut().for_each(|tenant| tenant.bytes_at_peak = None);
                self.gpu.processes[position].bytes_at_peak = Some(held.peak.bytes);
            }
        }
        self.gpu
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recordings_that_overlap_share_a_clock() {
        let extents = [Some((105, Nanos(10))), Some((100, Nanos(6))), None, Some((50, Nanos(10)))];
        assert_eq!(offsets(&extents), [Some(Nanos(5)), Some(Nanos(0)), None, None]);
        let two_runs = [0, 1, 2, 100, 101].map(|start| Some((start, Nanos(10))));
        assert_eq!(offsets(&two_runs), [Some(Nanos(0)), Some(Nanos(1)), Some(Nanos(2)), None, None]);
    }
}
