//! NVML: finding the cards, and what they are.

/// Defines exported functions. Their bodies may be unsafe.
macro_rules! nvml_exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) |$machine:pat_param| $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            // SAFETY: The caller passes buffers of the sizes that it states.
            crate::api::nvml::with_machine(stringify!($name), |$machine| unsafe { $body })
        }
    )*};
}

mod environment;
mod memory;
mod sensors;

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

pub use memory::LISTINGS;

use super::device::{DEVICE_NAME, DRIVER_VERSION};
use super::{Out, entry};
use crate::awkward::Habit;
use crate::cancel::NoCancel;
use crate::conditions::Conditions;
use crate::machine::{Card, Machine};
use environment::{ENVIRONMENT, Environment};

const MAX_MIG_INSTANCES: u32 = 7;
const SLOW_START: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
enum Failure {
    InvalidArgument = 2,
    NotSupported = 3,
    NoPermission = 4,
    NotFound = 6,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
    GpuLost = 15,
    DriverMismatch = 18,
    VersionMismatch = 25,
}

type Outcome = Result<(), Failure>;

impl From<crate::error::Error> for Failure {
    fn from(_: crate::error::Error) -> Self {
        Self::InvalidArgument
    }
}

/// A card's position plus one, and above that byte a MIG instance's.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct DeviceHandle(usize);

struct Device {
    card: Card,
    instance: Option<usize>,
    conditions: Conditions,
}

impl DeviceHandle {
    fn new(card: Card, instance: Option<usize>) -> Self {
        Self((card.0 + 1) | instance.map_or(0, |instance| (instance + 1) << 8))
    }

    fn open(self, machine: &Machine) -> Result<Device, Failure> {
        let card = *machine
            .visible_cards(None)
            .get((self.0 & 0xff).wrapping_sub(1))
            .ok_or(Failure::InvalidArgument)?;
        match machine.conditions(card) {
            Conditions { is_lost: true, .. } => Err(Failure::GpuLost),
            Conditions { is_denied: true, .. } => Err(Failure::NoPermission),
            conditions => Ok(Device { card, instance: (self.0 >> 8).checked_sub(1), conditions }),
        }
    }

    /// Fails as using it would.
    fn give(self, machine: &Machine, out: Out<Self>) -> Outcome {
        self.open(machine).and_then(|_| Ok(out.set(self)?))
    }
}

#[repr(C)]
struct PciInfo {
    short_bus_id: [u8; 16],
    /// Domain, bus, device, and two IDs.
    numbers: [u32; 5],
    bus_id: [u8; 32],
}

/// Runs `body` on the process's own machine if it uses CUDA, and else as an onlooker.
fn with_machine(name: &'static str, body: impl FnOnce(&Machine) -> Outcome) -> u32 {
    static ONLOOKER: LazyLock<Option<Mutex<Machine>>> =
        LazyLock::new(|| Machine::from_environment().ok().map(Mutex::new));
    let mut outcome = Err(Failure::DriverNotLoaded);
    entry::call(name, || {
        outcome = match *ENVIRONMENT {
            Environment::Absent => outcome,
            Environment::Mismatch => Err(Failure::DriverMismatch),
            _ => match entry::simulator() {
                Ok(simulator) => body(simulator.machine()),
                Err(_) => ONLOOKER
                    .as_ref()
                    .and_then(|machine| Some(body(&*machine.lock().ok()?)))
                    .unwrap_or(outcome),
            },
        };
        Ok(())
    });
    outcome.map_or_else(|failure| failure as u32, |()| 0)
}

fn uuid(card: Card, instance: Option<usize>) -> String {
    let (whole, as_instance) = (card.uuid_text(), card.uuid_text().replacen("GPU", "MIG", 1));
    match instance {
        Some(instance) => format!("{}{instance:02x}{:02x}", &as_instance[..as_instance.len() - 4], card.0),
        None if *ENVIRONMENT == Environment::Mig => as_instance,
        None => whole,
    }
}

fn padded<const LENGTH: usize>(text: &str) -> [u8; LENGTH] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))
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

/// The C calling convention lets these ignore their flags.
macro_rules! starts {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> u32 {
            start(stringify!($name))
        }
    )*};
}

starts!(nvmlInit nvmlInit_v2 nvmlInitWithFlags);

/// Only the first start is slow, and it does not hold up CUDA.
fn start(name: &'static str) -> u32 {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if Habit::SlowStart.is_on() && !HAS_STARTED.load(Ordering::Relaxed) {
        let _no_cancel = NoCancel::new();
        std::thread::sleep(SLOW_START);
        HAS_STARTED.store(true, Ordering::Relaxed);
    }
    with_machine(name, |machine| {
        machine.set_device_file("dxg", *ENVIRONMENT == Environment::Wsl2);
        Ok(())
    })
}

nvml_exports! {
    fn nvmlShutdown() |_| { Ok(()) }
    fn nvmlSystemGetDriverVersion(out: *mut u8, length: u32) |_| {
        write_text("0.0-simulated", out, length)
    }
    fn nvmlSystemGetCudaDriverVersion(out: Out<i32>) |_| { Ok(out.set(DRIVER_VERSION)?) }
    fn nvmlSystemGetCudaDriverVersion_v2(out: Out<i32>) |_| { Ok(out.set(DRIVER_VERSION)?) }
    fn nvmlDeviceGetCount_v2(out: Out<u32>) |machine| {
        Ok(out.set(machine.visible_cards(None).len() as u32)?)
    }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: Out<DeviceHandle>) |machine| {
        DeviceHandle::new(Card(index.min(254) as usize), None).give(machine, out)
    }
    fn nvmlDeviceGetHandleByUUID(wanted: *const c_char, out: Out<DeviceHandle>) |machine| {
        let wanted = CStr::from_ptr(wanted.as_ref().map(|_| wanted).ok_or(Failure::InvalidArgument)?).to_string_lossy();
        let card = machine.visible_cards(None).into_iter().find(|card| uuid(*card, None) == wanted);
        DeviceHandle::new(card.ok_or(Failure::NotFound)?, None).give(machine, out)
    }
    fn nvmlDeviceGetHandleByPciBusId_v2(id: *const c_char, out: Out<DeviceHandle>) |machine| {
        let id = CStr::from_ptr(id.as_ref().map(|_| id).ok_or(Failure::InvalidArgument)?).to_string_lossy();
        let bus = id.rsplit(':').nth(1).and_then(|bus| u32::from_str_radix(bus, 16).ok());
        let card = machine.visible_cards(None).into_iter().find(|card| Some(card.pci_bus()) == bus);
        DeviceHandle::new(card.ok_or(Failure::NotFound)?, None).give(machine, out)
    }
    fn nvmlDeviceGetNvLinkRemoteDeviceType() |_| { Err(Failure::NotSupported) }
    fn nvmlDeviceGetNvLinkRemotePciInfo_v2() |_| { Err(Failure::NotSupported) }
    fn nvmlDeviceGetGpuFabricInfoV() |_| { Err(Failure::NotSupported) }
    fn nvmlDeviceGetUUID(device: DeviceHandle, out: *mut u8, length: u32) |machine| {
        device.open(machine).and_then(|device| write_text(&uuid(device.card, device.instance), out, length))
    }
    fn nvmlDeviceGetName(device: DeviceHandle, out: *mut u8, length: u32) |machine| {
        let part = if device.open(machine)?.instance.is_some() { " MIG" } else { "" };
        write_text(&format!("{DEVICE_NAME}{part}"), out, length)
    }
    fn nvmlDeviceGetIndex(device: DeviceHandle, out: Out<u32>) |machine| {
        Ok(out.set(device.open(machine)?.card.0 as u32)?)
    }
    fn nvmlDeviceGetMinorNumber(device: DeviceHandle, out: Out<u32>) |machine| {
        Ok(out.set(device.open(machine)?.card.0 as u32)?)
    }
    fn nvmlDeviceGetPciInfo_v3(device: DeviceHandle, out: Out<PciInfo>) |machine| {
        let bus = device.open(machine)?.card.pci_bus();
        let bus_id = format!("00000000:{bus:02X}:00.0");
        Ok(out.set(PciInfo { short_bus_id: padded(&bus_id[4..]), numbers: [0, bus, 0, 0, 0], bus_id: padded(&bus_id) })?)
    }
    fn nvmlDeviceGetMigMode(device: DeviceHandle, current: Out<u32>, pending: Out<u32>) |machine| {
        let mode = u32::from(device.open(machine)?.conditions.mig_instances > 0);
        Ok(current.set(mode).and(pending.set(mode))?)
    }
    fn nvmlDeviceGetMaxMigDeviceCount(device: DeviceHandle, out: Out<u32>) |machine| {
        device.open(machine).and_then(|_| Ok(out.set(MAX_MIG_INSTANCES)?))
    }
    fn nvmlDeviceGetMigDeviceHandleByIndex(device: DeviceHandle, index: u32, out: Out<DeviceHandle>) |machine| {
        let device = Some(device.open(machine)?).filter(|device| index < device.conditions.mig_instances);
        DeviceHandle::new(device.ok_or(Failure::NotFound)?.card, Some(index as usize)).give(machine, out)
    }
}
