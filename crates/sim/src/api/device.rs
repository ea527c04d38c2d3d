//! Initialisation, errors and devices.

use std::ffi::c_char;

use super::{Out, entry};
use crate::error::{self, Error};
use crate::machine::Card;

pub const DRIVER_VERSION: i32 = 13020;
pub const DEVICE_NAME: &str = "Simulated GPU";

/// The attributes that frameworks ask about, as on a Hopper card. The others are zero.
pub fn attribute_value(attribute: u32, card: Card) -> i32 {
    match attribute {
        1..=3 => 1024,           // threads in a block, in x and in y
        4 => 64,                 // threads in z
        5 => i32::MAX,           // blocks in x
        6 | 7 => 65535,          // blocks in y and z
        8 => 48 << 10,           // shared memory in a block
        9 | 12 | 82 => 64 << 10, // constant memory, registers in a block and on a multiprocessor
        11 => i32::MAX,          // pitch
        33 => card.pci_bus() as i32,
        38 => 50 << 20,         // L2 cache
        106 => 32,              // blocks on a multiprocessor
        31 | 78 | 95 => 1,      // concurrent kernels, stream priorities, cooperative launches
        10 => 32,               // warp size
        14 => 512,              // texture alignment
        16 => 132,              // multiprocessors
        39 => 2048,             // threads on a multiprocessor
        75 => 9,                // major compute capability
        81 | 97 => 227 << 10,   // shared memory on a multiprocessor, and by opting in
        19 | 41 | 83 | 89 => 1, // mapped host memory, unified addresses, managed memory
        102 | 115 => 1,         // virtual memory, pools
        128 => 1,               // fabric handles
        _ => 0,
    }
}

/// Cuts `text` short if it does not fit.
///
/// # Safety
///
/// `out` must be null, or have room for `length` bytes.
unsafe fn write_text(text: &str, out: *mut u8, length: i32) -> error::Result {
    let room = usize::try_from(length).ok().and_then(|length| length.checked_sub(1));
    let room = room.filter(|_| !out.is_null()).ok_or(Error::InvalidValue)?;
    let text = [&text.as_bytes()[..room.min(text.len())], &[0]].concat();
    // SAFETY: Passed on from the caller.
    unsafe { out.copy_from(text.as_ptr(), text.len()) };
    Ok(())
}

exports! {
    fn cuInit(flags: u32) {
        if flags == 0 { entry::initialise() } else { Err(Error::InvalidValue) }
    }
    fn cuDriverGetVersion(out: Out<i32>) {
        out.set(DRIVER_VERSION)
    }
    fn cuGetErrorName(code: u32, out: Out<*const c_char>) {
        out.set(error::describe(code).ok_or(Error::InvalidValue)?.0.as_ptr())
    }
    fn cuGetErrorString(code: u32, out: Out<*const c_char>) {
        out.set(error::describe(code).ok_or(Error::InvalidValue)?.1.as_ptr())
    }
    fn cuDeviceGetCount(out: Out<i32>) |sim| {
        out.set(sim.device_count() as i32)
    }
    fn cuDeviceGet(out: Out<i32>, ordinal: i32) |sim| {
        out.set(sim.device(ordinal)?.0 as i32)
    }
    fn cuDeviceGetName(out: *mut u8, length: i32, device: i32) |sim| {
        sim.device(device)?;
        // SAFETY: The caller has room for `length` bytes.
        unsafe { write_text(DEVICE_NAME, out, length) }
    }
    fn cuDeviceGetUuid(out: Out<[u8; 16]>, device: i32) |sim| {
        out.set(sim.card(sim.device(device)?).uuid())
    }
    fn cuDeviceGetUuid_v2(out: Out<[u8; 16]>, device: i32) |sim| {
        out.set(sim.card(sim.device(device)?).uuid())
    }
    fn cuDeviceTotalMem_v2(out: Out<u64>, device: i32) |sim| {
        out.set(sim.capacity(sim.device(device)?))
    }
    fn cuDeviceGetAttribute(out: Out<i32>, attribute: u32, device: i32) |sim| {
        out.set(attribute_value(attribute, sim.card(sim.device(device)?)))
    }
    fn cuDeviceGetPCIBusId(out: *mut u8, length: i32, device: i32) |sim| {
        // SAFETY: The caller has room for `length` bytes.
        unsafe { write_text(&format!("0000:{:02X}:00.0", sim.card(sim.device(device)?).pci_bus()), out, length) }
    }
    fn cuDeviceCanAccessPeer(out: Out<i32>, device: i32, peer: i32) |sim| {
        out.set((sim.device(device)? != sim.device(peer)?).into())
    }
}
