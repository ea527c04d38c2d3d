//! Shares out each GPU's memory among a job's processes.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Device, DeviceIndex, Nanos, ProcessMemory, Reading};

use super::lanes::end_of;
use crate::walk::{Happening, TimedEvent};
use crate::{HeapReport, Report};

/// A GPU that some of the job's processes used.
#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharedLedger {
    pub seconds: f64,
    pub nvml_bytes: Bytes,
    pub driver_reserved_bytes: Bytes,
    /// Processes that are not in the job, or for which NVML has no figure.
    pub other_processes_bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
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
pub fn shared_gpus<E, W: Iterator<Item = Result<TimedEvent, E>>>(
    ranks: &[(usize, &Report)],
    mut walk: impl FnMut(usize) -> Result<W, E>,
) -> Result<Vec<SharedGpu>, E> {
    let mut meters = BTreeMap::<&str, Meter<'_>>::new();
    for (recording, report) in ranks {
        for memory in report.devices.iter().filter(|memory| memory.held.is_some()) {
            if let Some(Device { uuid: Some(uuid), index, name, .. }) = &memory.card {
                let meter = meters.entry(uuid).or_insert_with(|| Meter::new(uuid, name));
                meter.add(*recording, *index, report, memory);
            }
        }
    }
    let mut meters: Vec<_> = meters.into_values().collect();
    let mut walks = Vec::new();
    for (recording, report) in ranks {
        if meters.iter().flat_map(|meter| &meter.gpu.processes).any(|tenant| tenant.recording == *recording) {
            let mut events = walk(*recording)?;
            walks.push((*recording, report.clock.offset(), events.next().transpose()?, events));
        }
    }
    while let Some((recording, offset, next, events)) = walks
        .iter_mut()
        .filter(|(_, _, next, _)| next.is_some())
        .min_by_key(|(_, offset, next, _)| next.as_ref().map(|event| event.time + *offset))
    {
        if let Some(event) = std::mem::replace(next, events.next().transpose()?) {
            meters.iter_mut().for_each(|meter| meter.take(*recording, event.time + *offset, &event));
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
    memory: &'a HeapReport,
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

    fn add(&mut self, recording: usize, index: DeviceIndex, report: &'a Report, memory: &'a HeapReport) {
        // A snapshot and the file that it was taken from are one process.
        let is_same = |state: &State<'_>| {
            (state.report.pid, state.report.started_unix_ns) == (report.pid, report.started_unix_ns)
        };
        if self.states.iter().any(is_same) {
            return;
        }
        self.gpu.is_peak_exact &= report.complete && report.detail_from_seconds.is_none();
        self.gpu.is_peak_exact &= memory.held.as_ref().is_none_or(|held| held.peak_bounds.is_none());
        self.gpu.processes.push(Tenant {
            recording,
            index,
            pid: report.pid,
            bytes_at_peak: None,
            bytes_in_ledger: None,
        });
        self.states.push(State {
            report,
            memory,
            end: end_of(report),
            live: Bytes(0),
            listed: Some(Bytes(0)),
        });
    }

    fn take(&mut self, recording: usize, time: Nanos, event: &TimedEvent) {
        let is_its = |(tenant, state): (&Tenant, &State<'_>)| {
            tenant.recording == recording && Some(state.memory.place()) == event.place
        };
        let Some(position) = self.gpu.processes.iter().zip(&self.states).position(is_its) else { return };
        // What a process leaves behind goes with it.
        self.states
            .iter_mut()
            .filter(|state| state.end < time)
            .for_each(|state| (state.live, state.listed) = (Bytes(0), Some(Bytes(0))));
        self.states[position].live = event.level;
        let together = self.states.iter().map(|state| state.live).sum();
        if together > self.gpu.peak_bytes {
            (self.gpu.peak_bytes, self.gpu.peak_seconds) = (together, time.as_seconds());
            self.gpu
                .processes
                .iter_mut()
                .zip(&self.states)
                .for_each(|(tenant, state)| tenant.bytes_at_peak = Some(state.live));
        }
        if let Happening::Reading(reading) = &event.what {
            self.read(position, time, reading);
        }
    }

    fn read(&mut self, position: usize, time: Nanos, reading: &Reading) {
        self.states[position].listed = match reading.sample.process {
            ProcessMemory::Measured(listed) => Some(listed),
            ProcessMemory::Unavailable => None,
            // Between listings the card's figure cannot be split among the job's processes.
            ProcessMemory::NotRead => return,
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
            if let Some(held) =
                state.memory.held.as_ref().filter(|held| held.peak.bytes > self.gpu.peak_bytes)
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
