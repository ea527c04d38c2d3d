//! NVML's telemetry, from a card's conditions. The rest is as on an H100.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Device, DeviceHandle, Failure, Out};
use crate::awkward::Habit;
use crate::machine::Machine;

const SM_CLOCK_MHZ: u32 = 1980;
const MEMORY_CLOCK_MHZ: u32 = 2619;
const MEMORY_CLOCK: u32 = 2;
const IDLE: u64 = 1;
const HARDWARE_SLOWDOWN: u64 = 8;
const QUERIES_PER_CLOCK_CHANGE: u64 = 5;

#[repr(C)]
struct GpmMetric {
    id: u32,
    result: u32,
    value: f64,
    names: [usize; 3],
}

/// The start of `nvmlGpmMetricsGet_t`. The metrics follow it.
#[repr(C)]
struct GpmRequest {
    version: u32,
    count: u32,
    samples: [*const u32; 2],
}

fn utilisation(machine: &Machine, device: &Device) -> Option<u32> {
    let is_in_use = machine.free_bytes(device.card) < machine.capacity(device.card);
    let busy = device.conditions.busy_percent.filter(|_| device.conditions.mig_instances == 0);
    busy.map(|percent| if is_in_use { percent } else { 0 })
}

fn throttle_reasons(device: &Device) -> Option<u64> {
    static QUERIES: AtomicU64 = AtomicU64::new(0);
    let is_changing = Habit::ClockChanges.is_on()
        && QUERIES.fetch_add(1, Ordering::Relaxed).is_multiple_of(QUERIES_PER_CLOCK_CHANGE);
    device
        .conditions
        .throttle_reasons
        .map(|reasons| if is_changing { reasons | HARDWARE_SLOWDOWN } else { reasons })
}

fn clock(kind: u32, is_slowed: bool) -> u32 {
    if kind == MEMORY_CLOCK { MEMORY_CLOCK_MHZ } else { SM_CLOCK_MHZ >> u32::from(is_slowed) }
}

/// Each gives one value, which is `None` where the card does not support it.
macro_rules! sensors {
    ($($name:ident($($which:ident),*) -> $type:ty = |$machine:pat_param, $device:pat_param| $value:expr;)*) => {nvml_exports! {$(
        fn $name(handle: DeviceHandle, $($which: u32,)* out: Out<$type>) |machine| {
            let ($machine, $device) = (machine, handle.open(machine)?);
            Ok(out.set($value.ok_or(Failure::NotSupported)?)?)
        }
    )*}};
}

sensors! {
    nvmlDeviceGetUtilizationRates() -> [u32; 2] = |machine, device| utilisation(machine, &device).map(|busy| [busy, busy / 2]);
    nvmlDeviceGetTemperature(_sensor) -> u32 = |_, device| device.conditions.temperature_celsius;
    nvmlDeviceGetFanSpeed() -> u32 = |_, device| device.conditions.fan_percent;
    nvmlDeviceGetFanSpeed_v2(_fan) -> u32 = |_, device| device.conditions.fan_percent;
    nvmlDeviceGetPowerUsage() -> u32 = |_, device| device.conditions.power_watts.map(|watts| watts.saturating_mul(1000));
    nvmlDeviceGetEnforcedPowerLimit() -> u32 = |_, device| device.conditions.power_watts.map(|_| 700_000);
    nvmlDeviceGetPerformanceState() -> u32 = |machine, device| Some(if utilisation(machine, &device) == Some(0) { 8 } else { 0 });
    nvmlDeviceGetClockInfo(kind) -> u32 = |_, device| Some(clock(kind, device.conditions.throttle_reasons > Some(IDLE)));
    nvmlDeviceGetMaxClockInfo(kind) -> u32 = |_, _| Some(clock(kind, false));
    nvmlDeviceGetCurrentClocksThrottleReasons() -> u64 = |_, device| throttle_reasons(&device);
    nvmlDeviceGetCurrentClocksEventReasons() -> u64 = |_, device| throttle_reasons(&device);
    nvmlDeviceGetComputeMode() -> u32 = |_, device| Some(device.conditions.compute_mode);
    nvmlDeviceGetPersistenceMode() -> u32 = |_, _| Some(1);
    nvmlDeviceGetTotalEccErrors(kind, _counter) -> u64 = |_, device| {
        if kind == 0 { device.conditions.corrected_errors } else { device.conditions.uncorrected_errors }
    };
    nvmlDeviceGetCurrPcieLinkGeneration() -> u32 = |_, _| Some(4);
    nvmlDeviceGetMaxPcieLinkGeneration() -> u32 = |_, _| Some(5);
    nvmlDeviceGetCurrPcieLinkWidth() -> u32 = |_, _| Some(16);
    nvmlDeviceGetMaxPcieLinkWidth() -> u32 = |_, _| Some(16);
    nvmlDeviceGetPcieThroughput(direction) -> u32 = |machine, device| utilisation(machine, &device).map(|busy| busy * 100 * (1 + direction % 2));
}

nvml_exports! {
    fn nvmlDeviceGetEccMode(device: DeviceHandle, current: Out<u32>, pending: Out<u32>) |machine| {
        let mode = u32::from(device.open(machine)?.conditions.corrected_errors.is_some());
        Ok(current.set(mode).and(pending.set(mode))?)
    }
    fn nvmlDeviceGetEncoderUtilization(_device: DeviceHandle) |_| { Err(Failure::NotSupported) }
    fn nvmlDeviceGetDecoderUtilization(_device: DeviceHandle) |_| { Err(Failure::NotSupported) }

    fn nvmlGpmQueryDeviceSupport(device: DeviceHandle, out: Option<&mut [u32; 2]>) |machine| {
        out.ok_or(Failure::InvalidArgument)?[1] = device.open(machine)?.conditions.has_gpm.into();
        Ok(())
    }
    // A sample is the utilisation when it was taken.
    fn nvmlGpmSampleAlloc(out: Out<Box<u32>>) |_| { Ok(out.set(Box::new(0))?) }
    fn nvmlGpmSampleFree(sample: Option<Box<u32>>) |_| { sample.map(drop).ok_or(Failure::InvalidArgument) }
    fn nvmlGpmSampleGet(device: DeviceHandle, sample: Out<u32>) |machine| {
        let device = device.open(machine)?;
        Ok(sample.set(utilisation(machine, &device).filter(|_| device.conditions.has_gpm).ok_or(Failure::NotSupported)?)?)
    }
    fn nvmlGpmMetricsGet(request: *mut GpmRequest) |_| {
        let GpmRequest { count, samples: [_, later], .. } = *request.as_ref().ok_or(Failure::InvalidArgument)?;
        let busy = f64::from(*later.as_ref().ok_or(Failure::InvalidArgument)?);
        for metric in std::slice::from_raw_parts_mut(request.add(1).cast::<GpmMetric>(), count as usize) {
            // SM activity, occupancy and memory bandwidth.
            let share = [(2, 0.75), (3, 0.25), (10, 0.5)].into_iter().find(|(id, _)| *id == metric.id);
            (metric.result, metric.value) = share.map_or((Failure::NotSupported as u32, 0.0), |(_, share)| (0, busy * share));
        }
        Ok(())
    }
}
