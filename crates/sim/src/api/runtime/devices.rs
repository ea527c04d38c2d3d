//! The current device, and versions.

use super::client::{current_device, finish, use_device};
use crate::api::device::DRIVER_VERSION;
use crate::api::{Out, entry};

#[unsafe(no_mangle)]
extern "C" fn cudaSetDevice(device: i32) -> u32 {
    finish(use_device(device))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice(out: Out<i32>) -> u32 {
    let ordinal = current_device().map(|device| device.map_or(0, |device| device.0 as i32));
    finish(ordinal.and_then(|ordinal| out.set(ordinal).map_err(|error| error as u32)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDriverGetVersion(out: Out<i32>) -> u32 {
    entry::call("cudaDriverGetVersion", || out.set(DRIVER_VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(out: Out<i32>) -> u32 {
    entry::call("cudaRuntimeGetVersion", || out.set(DRIVER_VERSION))
}
