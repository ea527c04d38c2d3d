//! Notices the first use of each device.

use std::sync::OnceLock;

use vramtrace_format::{DeviceIndex, Place};

use crate::driver::Driver;
use crate::session::{Session, WatchedDevice};
use crate::{lifecycle, os};

/// The first time that a call names a device, the device is described and sampling begins.
#[inline(always)]
pub fn watch(
    session: &'static Session,
    place: Place,
    driver: &'static Driver,
) -> Option<&'static WatchedDevice> {
    let Place::Device(index) = place else { return None };
    let slot = session.watch().device(index)?;
    Some(slot.get().unwrap_or_else(|| begin_watching(session, slot, index, driver)))
}

#[cold]
fn begin_watching(
    session: &'static Session,
    slot: &'static OnceLock<WatchedDevice>,
    index: DeviceIndex,
    driver: &'static Driver,
) -> &'static WatchedDevice {
    let device = slot.get_or_init(|| {
        let description = driver.describe(index);
        os::lock(session.new_definitions()).devices.push(description.clone());
        WatchedDevice::new(description, driver)
    });
    if session.start_sampling() {
        lifecycle::stop_sampling_at_exit(session);
    }
    device
}
