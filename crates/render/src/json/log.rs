//! An entry of `devices` for a log, which has samples and no calls.

use serde::Serialize;
use vramtrace_analysis::LogReport;
use vramtrace_analysis::log::{self, DeviceLog, ProcessLog, Track};
use vramtrace_format::{Bytes, Clock, DeviceIndex};

use super::common::timed;

#[derive(Serialize)]
pub struct LoggedGpu<'a> {
    recording: usize,
    index: DeviceIndex,
    uuid: Option<&'a str>,
    name: Option<&'a str>,
    capacity_bytes: Option<Bytes>,
    peak_device_used_bytes: Option<Bytes>,
    log: Log<'a>,
    #[serde(flatten)]
    unknown: OnlyFromCalls,
}

impl<'a> LoggedGpu<'a> {
    pub fn new(recording: usize, of: &'a LogReport) -> Self {
        Self {
            recording,
            index: of.device.index,
            uuid: of.device.uuid.as_deref(),
            name: of.device.name.as_deref(),
            capacity_bytes: of.device.capacity,
            peak_device_used_bytes: of.log.peak_card_used,
            log: Log::new(&of.log, of.clock),
            unknown: OnlyFromCalls::default(),
        }
    }
}

/// Each is `null`.
#[derive(Default, Serialize)]
struct OnlyFromCalls {
    allocations: (),
    frees: (),
    failed_allocations: (),
    peak_bytes: (),
    live_bytes: (),
    peak_reserved_bytes: (),
    peak_sites: (),
    live_sites: (),
    leaks: (),
}

#[derive(Serialize)]
struct Log<'a> {
    samples: u64,
    used_bytes: Option<Spread>,
    processes_used_bytes: Option<Spread>,
    utilisation_percent: Option<Spread>,
    temperature_celsius: Option<Spread>,
    power_watts: Option<Spread>,
    growth: Option<Growth>,
    processes: Vec<Process<'a>>,
    forgotten_processes: u64,
}

impl<'a> Log<'a> {
    fn new(of: &'a DeviceLog, clock: Clock) -> Self {
        Self {
            samples: of.samples,
            used_bytes: spread(of.spread(Track::Memory), clock),
            processes_used_bytes: spread(of.spread(Track::Processes), clock),
            utilisation_percent: spread(of.spread(Track::Utilisation), clock),
            temperature_celsius: spread(of.spread(Track::Temperature), clock),
            power_watts: spread(of.spread(Track::Power), clock),
            growth: of.growth().map(|growth| Growth::new(growth, clock)),
            processes: of.processes().into_iter().map(|process| Process::new(process, clock)).collect(),
            forgotten_processes: of.forgotten_processes,
        }
    }
}

fn spread(spread: Option<log::Spread>, clock: Clock) -> Option<Spread> {
    spread.map(|spread| Spread::new(spread, clock))
}

#[derive(Serialize)]
struct Spread {
    minimum: f64,
    mean: f64,
    maximum: f64,
    maximum_seconds: Option<f64>,
    samples: u64,
}

impl Spread {
    fn new(of: log::Spread, clock: Clock) -> Self {
        Self {
            minimum: of.minimum,
            mean: of.mean,
            maximum: of.maximum,
            maximum_seconds: timed(clock, of.maximum_seconds),
            samples: of.samples,
        }
    }
}

#[derive(Serialize)]
struct Growth {
    bytes_per_second: Option<f64>,
    from_seconds: Option<f64>,
    seconds_until_full: Option<f64>,
    fell_seconds: Option<f64>,
}

impl Growth {
    fn new(of: log::Growth, clock: Clock) -> Self {
        Self {
            bytes_per_second: timed(clock, of.bytes_per_second),
            from_seconds: timed(clock, of.from_seconds),
            seconds_until_full: timed(clock, of.seconds_until_full),
            fell_seconds: timed(clock, of.fell_seconds),
        }
    }
}

#[derive(Serialize)]
struct Process<'a> {
    pid: u32,
    name: Option<&'a str>,
    used_bytes: Option<Spread>,
    first_seconds: Option<f64>,
    last_seconds: Option<f64>,
}

impl<'a> Process<'a> {
    fn new(of: &'a ProcessLog, clock: Clock) -> Self {
        Self {
            pid: of.pid,
            name: of.name.as_deref(),
            used_bytes: spread(of.used_bytes, clock),
            first_seconds: timed(clock, of.first_seconds),
            last_seconds: timed(clock, of.last_seconds),
        }
    }
}
