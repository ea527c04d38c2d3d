//! Reads GPUs time after time, each by itself, so that one that fails does not hide the others.

use std::time::{Duration, Instant};

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{self as codes, Clock, EccCounter, MemoryError, PcieUtilCounter};
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};

use crate::{
    Activity, ComputeMode, Ecc, Error, Gpu, Instance, Link, Listed, Nvml, Process, ProcessKind, Status,
    Throttle, Trouble,
};

/// Listing stalls programs, so it is done again only if a card's memory has moved, or after this long.
const MAX_LISTING_AGE: Duration = Duration::from_secs(10);
const MIN_GPM_INTERVAL: Duration = Duration::from_millis(100);
/// A hardware slowdown counts only if it is still there after each of these pauses.
const SLOWDOWN_PAUSES: [Duration; 3] = [Duration::from_millis(20); _];

/// The readings that cost more than microseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub processes: bool,
    /// It takes 40 ms for each GPU.
    pub link_throughput: bool,
    pub activity: bool,
}

pub struct Survey<'nvml> {
    nvml: &'nvml Nvml,
    gpus: Vec<Probe<'nvml>>,
}

#[derive(Default)]
struct Probe<'nvml> {
    /// It also keeps the identity of a GPU that has vanished.
    last: Status,
    listed_at: Option<Instant>,
    gpm: Option<(Instant, GpmSample<'nvml>)>,
}

impl<'nvml> Survey<'nvml> {
    pub fn new(nvml: &'nvml Nvml) -> Result<Self, Error> {
        let probe = |index| Probe { last: Status { index, ..Status::default() }, ..Probe::default() };
        Ok(Self { nvml, gpus: (0..nvml.gpu_count()?).map(probe).collect() })
    }

    /// The GPUs that were left out here are never read again.
    pub fn retain(&mut self, keeps: impl Fn(&Status) -> bool) {
        self.gpus.retain(|probe| keeps(&probe.last));
    }

    pub fn read(&mut self, wanted: Wanted) -> Vec<Status> {
        let read = |probe: &mut Probe<'nvml>| {
            probe.last = probe
                .read(self.nvml, wanted)
                .unwrap_or_else(|error| Status { trouble: Some(trouble(error)), ..probe.identity() });
            probe.last.clone()
        };
        self.gpus.iter_mut().map(read).collect()
    }
}

impl<'nvml> Probe<'nvml> {
    fn identity(&self) -> Status {
        let Status { index, uuid, name, bus_id, minor_number, .. } = self.last.clone();
        Status { index, uuid, name, bus_id, minor_number, ..Status::default() }
    }

    fn read(&mut self, nvml: &'nvml Nvml, wanted: Wanted) -> Result<Status, NvmlError> {
        let mut known = self.identity();
        // Indices can shift when a GPU goes.
        let by_index = nvml.0.device_by_index(known.index);
        let gpu = Gpu(match &known.uuid {
            Some(uuid)
                if !by_index.as_ref().is_ok_and(|device| device.uuid().is_ok_and(|own| own == *uuid)) =>
            {
                nvml.0.device_by_uuid(&**uuid)?
            }
            _ => by_index?,
        });
        let memory = match gpu.memory() {
            Err(Error::Nvml(error @ (NvmlError::GpuLost | NvmlError::ResetRequired))) => return Err(error),
            memory => memory.ok(),
        };
        let device = &gpu.0;
        if known.uuid.is_none() {
            (known.uuid, known.name) = (device.uuid().ok(), device.name().ok());
            (known.bus_id, known.minor_number) =
                (device.pci_info().ok().map(|pci| pci.bus_id), device.minor_number().ok());
        }
        let is_mig = device.mig_mode().ok().map(|mode| mode.current == 1);
        let slots = 0..device.mig_device_count().ok().filter(|_| is_mig == Some(true)).unwrap_or(0);
        let parts: Vec<_> = slots.filter_map(|slot| device.mig_device_by_index(slot).ok().map(Gpu)).collect();
        let instance = |part: &Gpu<'_>| Instance {
            uuid: part.0.uuid().ok(),
            name: part.0.name().ok(),
            memory: part.memory().ok(),
        };
        let mut status = Status {
            memory,
            is_mig,
            instances: parts.iter().map(instance).collect(),
            activity: if wanted.activity { self.activity(nvml, device) } else { Activity::default() },
            ..sensors(device, wanted, known)
        };
        if !self.last.throttle.is_some_and(Throttle::may_be_a_clock_change) {
            status.throttle = status.throttle.map(|throttle| once_settled(device, throttle));
        }
        if wanted.processes {
            let is_unmoved =
                memory.is_some() && (memory, &status.instances) == (self.last.memory, &self.last.instances);
            if is_unmoved
                && self.last.processes.is_some()
                && self.listed_at.is_some_and(|then| then.elapsed() < MAX_LISTING_AGE)
            {
                (status.processes, status.is_listing_partial) =
                    (self.last.processes.clone(), self.last.is_listing_partial);
            } else {
                self.listed_at = Some(Instant::now());
                (status.processes, status.is_listing_partial) = processes(&gpu, &parts);
            }
        }
        Ok(status)
    }

    fn activity(&mut self, nvml: &'nvml Nvml, device: &Device<'nvml>) -> Activity {
        if self.gpm.as_ref().is_some_and(|(taken, _)| taken.elapsed() <= MIN_GPM_INTERVAL) {
            return Activity::default();
        }
        let now = device
            .gpm_support()
            .is_ok_and(|is_supported| is_supported)
            .then(|| device.gpm_sample().ok())
            .flatten();
        let before = std::mem::replace(&mut self.gpm, now.map(|sample| (Instant::now(), sample)));
        let ids = [GpmMetricId::SmUtil, GpmMetricId::SmOccupancy, GpmMetricId::DramBwUtil];
        let metrics = before
            .zip(self.gpm.as_ref())
            .and_then(|((_, before), (_, now))| gpm_metrics_get(&nvml.0, &before, now, &ids).ok());
        let percent = |index: usize| {
            Some(metrics.as_ref()?.get(index)?.as_ref().ok()?.value).filter(|value| value.is_finite())
        };
        Activity {
            sm_percent: percent(0),
            occupancy_percent: percent(1),
            memory_bandwidth_percent: percent(2),
        }
    }
}

/// Waits out a change of the clocks, if that is what `throttle` shows.
fn once_settled(device: &Device<'_>, mut throttle: Throttle) -> Throttle {
    for pause in SLOWDOWN_PAUSES {
        if !throttle.may_be_a_clock_change() {
            break;
        }
        std::thread::sleep(pause);
        throttle = device.current_throttle_reasons().map_or(throttle, |reasons| Throttle(reasons.bits()));
    }
    throttle
}

fn trouble(error: NvmlError) -> Trouble {
    match error {
        NvmlError::GpuLost | NvmlError::NotFound => Trouble::Lost,
        NvmlError::ResetRequired => Trouble::NeedsReset,
        NvmlError::NoPermission | NvmlError::OperatingSystem => Trouble::NoPermission,
        other => Trouble::Other(other.to_string()),
    }
}

fn sensors(device: &Device<'_>, wanted: Wanted, identity: Status) -> Status {
    let utilisation = device.utilization_rates().ok();
    let errors = |kind| device.total_ecc_errors(kind, EccCounter::Volatile).ok();
    let throughput =
        |direction| wanted.link_throughput.then(|| device.pcie_throughput(direction).ok()).flatten();
    Status {
        utilisation_percent: utilisation.as_ref().map(|rates| rates.gpu),
        memory_utilisation_percent: utilisation.map(|rates| rates.memory),
        temperature_celsius: device.temperature(codes::TemperatureSensor::Gpu).ok(),
        fan_percent: device.fan_speed(0).ok(),
        power_milliwatts: device.power_usage().ok(),
        power_cap_milliwatts: device.enforced_power_limit().ok(),
        performance_state: device
            .performance_state()
            .ok()
            .map(|state| state.as_c())
            .filter(|state| *state <= 15),
        sm_clock_mhz: device.clock_info(Clock::SM).ok(),
        max_sm_clock_mhz: device.max_clock_info(Clock::SM).ok(),
        memory_clock_mhz: device.clock_info(Clock::Memory).ok(),
        throttle: device.current_throttle_reasons().ok().map(|reasons| Throttle(reasons.bits())),
        compute_mode: device.compute_mode().ok().map(|mode| match mode {
            codes::ComputeMode::Default => ComputeMode::Default,
            codes::ComputeMode::Prohibited => ComputeMode::Prohibited,
            codes::ComputeMode::ExclusiveProcess | codes::ComputeMode::ExclusiveThread => {
                ComputeMode::Exclusive
            }
        }),
        #[cfg(target_os = "linux")]
        is_persistent: device.is_in_persistent_mode().ok(),
        ecc: Ecc {
            is_enabled: device.is_ecc_enabled().ok().map(|mode| mode.currently_enabled),
            corrected: errors(MemoryError::Corrected),
            uncorrected: errors(MemoryError::Uncorrected),
        },
        link: Link {
            generation: device.current_pcie_link_gen().ok(),
            max_generation: device.max_pcie_link_gen().ok(),
            width: device.current_pcie_link_width().ok(),
            max_width: device.max_pcie_link_width().ok(),
            sent_kilobytes_per_second: throughput(PcieUtilCounter::Send),
            received_kilobytes_per_second: throughput(PcieUtilCounter::Receive),
        },
        ..identity
    }
}

/// The largest first, and whether some may be missing. Without privileges, only the instances of a
/// GPU in MIG mode can be asked.
fn processes(gpu: &Gpu<'_>, instances: &[Gpu<'_>]) -> (Option<Vec<Listed>>, bool) {
    let mut lists = Vec::from(all_lists(gpu));
    if lists.iter().all(|(_, list)| list.is_err()) && !instances.is_empty() {
        lists = instances.iter().flat_map(all_lists).collect();
    }
    let is_partial = lists.iter().any(|(_, list)| {
        list.as_ref().is_err_and(|error| !matches!(error, Error::Nvml(NvmlError::NotSupported)))
    });
    let is_known = lists.iter().any(|(kind, list)| *kind == ProcessKind::Compute && list.is_ok());
    // A process that is on several lists has the same memory on each, and counts once.
    let mut all = Vec::<Listed>::new();
    for (kind, list) in lists {
        for process in list.unwrap_or_default() {
            if all.iter().all(|listed| listed.process.pid != process.pid || listed.kind == kind) {
                all.push(Listed { process, kind });
            }
        }
    }
    all.sort_by_key(|listed| (std::cmp::Reverse(listed.process.used_bytes), listed.process.pid));
    (is_known.then_some(all), is_partial)
}

fn all_lists(gpu: &Gpu<'_>) -> [(ProcessKind, Result<Vec<Process>, Error>); 3] {
    let device = &gpu.0;
    [
        (
            ProcessKind::Mps,
            crate::list(|| device.mps_running_compute_processes(), || Err(NvmlError::NotSupported)),
        ),
        (ProcessKind::Compute, gpu.compute_processes()),
        (
            ProcessKind::Graphics,
            crate::list(|| device.running_graphics_processes_v2(), || device.running_graphics_processes()),
        ),
    ]
}
