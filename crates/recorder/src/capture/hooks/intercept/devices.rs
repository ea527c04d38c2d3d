//! Notices the first use of each device.

use vramtrace_format::Place;

use crate::driver::Driver;
use crate::session::{Session, WatchedDevice};
use crate::{lifecycle, os};

/// The first time that a call names a device, the device is described and sampling begins.
#[inline]
pub fn watch(
    session: &'static Session,
    place: Place,
    driver: &'static Driver,
) -> Option<&'static WatchedDevice> {
    let Place::Device(index) = place else { return None };
    let slot = session.watch().device(index)?;
    slot.get().or_else(|| {
        let device = slot.get_or_init(|| {
            let description = driver.describe(index);
            os::lock(session.new_definitions()).devices.push(description.clone());
            WatchedDevice::new(description, driver)
        });
        if session.start_sampling() {
            os::before_driver_exits(lifecycle::stop_sampling);
        }
        Some(device)
    })
}
