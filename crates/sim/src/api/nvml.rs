//! NVML's memory figures and process lists, in each of the environments that make them awkward.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use super::{Out, entry};
use crate::machine::{Card, Machine};

const ENVIRONMENT_VARIABLE: &str = "VRAMTRACE_SIM_NVML";
const MEMORY_V2: u32 = 0x0200_0028;
/// What a process list costs on a real card.
const SLOW_LISTING: Duration = Duration::from_micros(4500);
/// Far above any real PID.
const HOST_PID_OFFSET: u32 = 1 << 24;

pub static LISTINGS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq)]
enum Environment {
    Ordinary,
    /// No driver is loaded.
    Absent,
    /// An older driver in a container lists the host's PIDs.
    HostPids,
    /// A process is listed under the wrong ID, with zero bytes.
    ZeroBytes,
    /// Processes are listed without a size.
    Wsl2,
    /// Each card is a MIG instance.
    Mig,
    /// Everything is charged to the MPS server.
    Mps,
    /// The card has no memory figures, and processes do.
    Gb10,
    /// Neither has any.
    Jetson,
    /// The newest process list has records of 32 bytes.
    R535,
    Slow,
}

static ENVIRONMENT: LazyLock<Environment> =
    LazyLock::new(|| match std::env::var(ENVIRONMENT_VARIABLE).as_deref() {
        Err(_) | Ok("") => Environment::Ordinary,
        Ok("absent") => Environment::Absent,
        Ok("host-pids") => Environment::HostPids,
        Ok("zero-bytes") => Environment::ZeroBytes,
        Ok("wsl2") => Environment::Wsl2,
        Ok("mig") => Environment::Mig,
        Ok("mps") => Environment::Mps,
        Ok("gb10") => Environment::Gb10,
        Ok("jetson") => Environment::Jetson,
        Ok("r535") => Environment::R535,
        Ok("slow") => Environment::Slow,
        Ok(other) => {
            eprintln!("vramtrace simulator: {ENVIRONMENT_VARIABLE} cannot be {other:?}, so NVML is absent");
            Environment::Absent
        }
    });

#[derive(Clone, Copy)]
enum Failure {
    InvalidArgument = 2,
    NotSupported = 3,
    NotFound = 6,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
    VersionMismatch = 25,
}

type Outcome = Result<(), Failure>;

impl From<crate::error::Error> for Failure {
    fn from(_: crate::error::Error) -> Self {
        Self::InvalidArgument
    }
}

/// A card's position, plus one.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct DeviceHandle(usize);

impl DeviceHandle {
    fn card(self, machine: &Machine) -> Result<Card, Failure> {
        machine.visible_cards(None).get(self.0.wrapping_sub(1)).copied().ok_or(Failure::InvalidArgument)
    }
}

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

/// Runs `body` on the process's own machine if it uses CUDA, and else as an onlooker.
fn with_machine(name: &'static str, body: impl FnOnce(&Machine) -> Outcome) -> u32 {
    static ONLOOKER: LazyLock<Option<Mutex<Machine>>> =
        LazyLock::new(|| Machine::from_environment().ok().map(Mutex::new));
    let mut outcome = Err(Failure::DriverNotLoaded);
    entry::call(name, || {
        if *ENVIRONMENT != Environment::Absent {
            match entry::simulator() {
                Ok(simulator) => outcome = body(simulator.machine()),
                Err(_) => {
                    outcome = ONLOOKER
                        .as_ref()
                        .and_then(|machine| Some(body(&*machine.lock().ok()?)))
                        .unwrap_or(outcome)
                }
            }
        }
        Ok(())
    });
    outcome.map_or_else(|failure| failure as u32, |()| 0)
}

fn uuid(card: Card) -> String {
    if *ENVIRONMENT == Environment::Mig {
        card.uuid_text().replacen("GPU", "MIG", 1)
    } else {
        card.uuid_text()
    }
}

/// Total, reserved, free and used.
fn memory(machine: &Machine, device: DeviceHandle) -> Result<[u64; 4], Failure> {
    if matches!(*ENVIRONMENT, Environment::Gb10 | Environment::Jetson) {
        return Err(Failure::NotSupported);
    }
    let card = device.card(machine)?;
    let (usable, free) = (machine.capacity(card), machine.free_bytes(card));
    Ok([usable + machine.driver_reserved(card), machine.driver_reserved(card), free, usable - free])
}

/// # Safety
///
/// `out` must have room for `*count` records of 24 bytes.
unsafe fn list(
    machine: &Machine,
    device: DeviceHandle,
    count: Option<&mut u32>,
    out: *mut u8,
    stride: usize,
) -> Outcome {
    let mut processes = machine.processes(device.card(machine)?);
    match *ENVIRONMENT {
        Environment::Jetson => return Err(Failure::NotSupported),
        Environment::HostPids => processes.iter_mut().for_each(|(pid, _)| *pid += HOST_PID_OFFSET),
        Environment::ZeroBytes => processes.iter_mut().for_each(|(_, used)| *used = 0),
        Environment::Wsl2 => processes.iter_mut().for_each(|(_, used)| *used = u64::MAX),
        Environment::Mps if !processes.is_empty() => {
            processes = vec![(HOST_PID_OFFSET, processes.iter().map(|(_, used)| used).sum())];
        }
        Environment::Slow if !out.is_null() => std::thread::sleep(SLOW_LISTING),
        _ => {}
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

/// # Safety
///
/// `out` must be null, or have room for `length` bytes.
unsafe fn write_text(text: &str, out: *mut u8, length: u32) -> Outcome {
    if out.is_null() || text.len() >= length as usize {
        return Err(Failure::InsufficientSize);
    }
    // SAFETY: There is room for the text and its zero.
    unsafe { out.copy_from([text, "\0"].concat().as_ptr(), text.len() + 1) };
    Ok(())
}

macro_rules! nvml_exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) |$machine:pat_param| $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            // SAFETY: The caller passes buffers of the sizes that it states.
            with_machine(stringify!($name), |$machine| unsafe { $body })
        }
    )*};
}

nvml_exports! {
    fn nvmlInit_v2() |_| { Ok(()) }
    fn nvmlInitWithFlags(_flags: u32) |_| { Ok(()) }
    fn nvmlShutdown() |_| { Ok(()) }
    fn nvmlSystemGetDriverVersion(out: *mut u8, length: u32) |_| {
        write_text("0.0-simulated", out, length)
    }
    fn nvmlDeviceGetCount_v2(out: Out<u32>) |machine| {
        Ok(out.set(machine.visible_cards(None).len() as u32)?)
    }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: Out<DeviceHandle>) |machine| {
        let device = DeviceHandle(index as usize + 1);
        device.card(machine).and_then(|_| Ok(out.set(device)?))
    }
    fn nvmlDeviceGetHandleByUUID(wanted: *const c_char, out: Out<DeviceHandle>) |machine| {
        let wanted = CStr::from_ptr(wanted.as_ref().map(|_| wanted).ok_or(Failure::InvalidArgument)?).to_string_lossy();
        let card = machine.visible_cards(None).into_iter().find(|card| uuid(*card) == wanted);
        Ok(out.set(DeviceHandle(card.ok_or(Failure::NotFound)?.0 + 1))?)
    }
    fn nvmlDeviceGetUUID(device: DeviceHandle, out: *mut u8, length: u32) |machine| {
        write_text(&uuid(device.card(machine)?), out, length)
    }
    fn nvmlDeviceGetName(device: DeviceHandle, out: *mut u8, length: u32) |machine| {
        device.card(machine).and_then(|_| write_text(super::device::DEVICE_NAME, out, length))
    }
    fn nvmlDeviceGetMemoryInfo(device: DeviceHandle, out: Out<[u64; 3]>) |machine| {
        let [total, reserved, free, used] = memory(machine, device)?;
        Ok(out.set([total, free, used + reserved])?)
    }
    fn nvmlDeviceGetMemoryInfo_v2(device: DeviceHandle, out: Option<&mut MemoryV2>) |machine| {
        out.filter(|out| out.version == MEMORY_V2).ok_or(Failure::VersionMismatch)?.figures = memory(machine, device)?;
        Ok(())
    }
    fn nvmlDeviceGetComputeRunningProcesses_v2(device: DeviceHandle, count: Option<&mut u32>, out: *mut u8) |machine| {
        list(machine, device, count, out, size_of::<ProcessInfo>())
    }
    fn nvmlDeviceGetComputeRunningProcesses_v3(device: DeviceHandle, count: Option<&mut u32>, out: *mut u8) |machine| {
        list(machine, device, count, out, if *ENVIRONMENT == Environment::R535 { 32 } else { size_of::<ProcessInfo>() })
    }
}
