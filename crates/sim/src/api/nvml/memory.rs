//! NVML's memory figures and process lists.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::environment::{ENVIRONMENT, Environment};
use super::{Device, DeviceHandle, Failure, Out, Outcome};
use crate::awkward::Habit;
use crate::cancel::NoCancel;
use crate::fault::Fault;
use crate::machine::Machine;

const MEMORY_V2: u32 = 0x0200_0028;
/// What a call for a process list costs on a real card, and what it costs now and then.
const SLOW_CALL: Duration = Duration::from_micros(4500);
const STALLED_CALL: Duration = Duration::from_millis(200);
const CALLS_PER_STALL: u64 = 24;
/// Early enough for a short run to meet it.
const FIRST_STALLED_CALL: u64 = 4;
/// Far above any real PID.
const HOST_PID_OFFSET: u32 = 1 << 24;

pub static LISTINGS: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
struct MemoryV2 {
    version: u32,
    /// Total, reserved, free and used.
    figures: [u64; 4],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct ProcessInfo {
    pid: u32,
    used: u64,
    instances: [u32; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum List {
    Compute,
    Graphics,
    Mps,
}

impl Device {
    /// A card in MIG mode tells of its memory only through its instances, unless one is root.
    fn open_memory(handle: DeviceHandle, machine: &Machine) -> Result<Self, Failure> {
        let device = handle.open(machine)?;
        if device.conditions.mig_instances > 0 && device.instance.is_none() {
            Err(Failure::NoPermission)
        } else {
            Ok(device)
        }
    }

    fn has_the_processes(&self) -> bool {
        self.instance.is_none_or(|instance| instance == 0)
    }
}

/// Total, reserved, free and used.
fn memory(machine: &Machine, handle: DeviceHandle) -> Result<[u64; 4], Failure> {
    if matches!(*ENVIRONMENT, Environment::Gb10 | Environment::Jetson) {
        return Err(Failure::NotSupported);
    }
    let device = Device::open_memory(handle, machine)?;
    let (card, parts) = (device.card, u64::from(device.conditions.mig_instances.max(1)));
    let used =
        machine.capacity(card) - machine.free_bytes(card) + device.conditions.graphics.values().sum::<u64>();
    let (usable, reserved) = (machine.capacity(card) / parts, machine.driver_reserved(card) / parts);
    let used = if device.has_the_processes() { used.min(usable) } else { 0 };
    Ok([usable + reserved, reserved, usable - used, used])
}

fn processes(machine: &Machine, handle: DeviceHandle, list: List) -> Result<Vec<(u32, u64)>, Failure> {
    let device = Device::open_memory(handle, machine)?;
    let conditions = &device.conditions;
    let mut processes = match list {
        // They are Windows's.
        List::Graphics if *ENVIRONMENT == Environment::Wsl2 => Vec::new(),
        List::Graphics => conditions.graphics.clone().into_iter().collect(),
        List::Mps if conditions.mps_clients.is_empty() => Vec::new(),
        _ => machine.processes(device.card),
    };
    processes.retain(|(pid, _)| {
        device.has_the_processes()
            && !conditions.unlisted.contains(pid)
            && conditions.mps_clients.contains(pid) == (list == List::Mps)
    });
    processes.iter_mut().for_each(|(_, used)| *used = Fault::HalvedProcesses.halve(*used));
    match *ENVIRONMENT {
        Environment::Jetson => return Err(Failure::NotSupported),
        Environment::HostPids => processes.iter_mut().for_each(|(pid, _)| *pid += HOST_PID_OFFSET),
        Environment::ZeroBytes => processes.iter_mut().for_each(|(_, used)| *used = 0),
        Environment::Wsl2 => processes.iter_mut().for_each(|(_, used)| *used = u64::MAX),
        Environment::Mps if !processes.is_empty() => {
            processes = vec![(HOST_PID_OFFSET, processes.iter().map(|(_, used)| used).sum())];
        }
        _ => {}
    }
    Ok(processes)
}

/// # Safety
///
/// `out` must have room for `*count` records of 24 bytes.
unsafe fn write(processes: Vec<(u32, u64)>, count: Option<&mut u32>, out: *mut u8, stride: usize) -> Outcome {
    if *ENVIRONMENT == Environment::Slow || Habit::SlowLists.is_on() {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let stalls = CALLS.fetch_add(1, Ordering::Relaxed) % CALLS_PER_STALL == FIRST_STALLED_CALL;
        let _no_cancel = NoCancel::new();
        std::thread::sleep(if stalls { STALLED_CALL } else { SLOW_CALL });
    }
    let room = std::mem::replace(count.ok_or(Failure::InvalidArgument)?, processes.len() as u32) as usize;
    if processes.len() > room || (out.is_null() && !processes.is_empty()) {
        return Err(Failure::InsufficientSize);
    }
    LISTINGS.fetch_add(1, Ordering::Relaxed);
    for (index, (pid, used)) in processes.into_iter().enumerate() {
        // The real fault also runs past the end of the buffer.
        if index * stride + size_of::<ProcessInfo>() <= room * size_of::<ProcessInfo>() {
            // SAFETY: The record lies within the caller's buffer.
            unsafe {
                out.add(index * stride).cast::<ProcessInfo>().write_unaligned(ProcessInfo {
                    pid,
                    used,
                    instances: [u32::MAX; 2],
                })
            };
        }
    }
    Ok(())
}

macro_rules! lists {
    ($($name:ident = $list:ident, $stride:expr;)*) => {nvml_exports! {$(
        fn $name(device: DeviceHandle, count: Option<&mut u32>, out: *mut u8) |machine| {
            write(processes(machine, device, List::$list)?, count, out, $stride)
        }
    )*}};
}

fn newest_stride() -> usize {
    if *ENVIRONMENT == Environment::R535 { 32 } else { size_of::<ProcessInfo>() }
}

lists! {
    nvmlDeviceGetComputeRunningProcesses_v2 = Compute, size_of::<ProcessInfo>();
    nvmlDeviceGetComputeRunningProcesses_v3 = Compute, newest_stride();
    nvmlDeviceGetGraphicsRunningProcesses_v2 = Graphics, size_of::<ProcessInfo>();
    nvmlDeviceGetGraphicsRunningProcesses_v3 = Graphics, newest_stride();
    nvmlDeviceGetMPSComputeRunningProcesses_v3 = Mps, size_of::<ProcessInfo>();
}

nvml_exports! {
    fn nvmlDeviceGetComputeRunningProcesses(device: DeviceHandle, count: Option<&mut u32>, out: *mut [u64; 2]) |machine| {
        let processes = processes(machine, device, List::Compute)?;
        let room = std::mem::replace(count.ok_or(Failure::InvalidArgument)?, processes.len() as u32) as usize;
        if processes.len() > if out.is_null() { 0 } else { room } {
            return Err(Failure::InsufficientSize);
        }
        processes.into_iter().enumerate().for_each(|(index, (pid, used))| out.add(index).write([pid.into(), used]));
        Ok(())
    }
    fn nvmlDeviceGetMemoryInfo(device: DeviceHandle, out: Out<[u64; 3]>) |machine| {
        let [total, reserved, free, used] = memory(machine, device)?;
        Ok(out.set([total, free, used + reserved])?)
    }
    fn nvmlDeviceGetMemoryInfo_v2(device: DeviceHandle, out: Option<&mut MemoryV2>) |machine| {
        out.filter(|out| out.version == MEMORY_V2).ok_or(Failure::VersionMismatch)?.figures = memory(machine, device)?;
        Ok(())
    }
}
