//! The recorder's own questions to the driver. None initialises it, creates a context,
//! synchronises, or disturbs a graph capture.

use std::ffi::{CStr, c_int};

use vramtrace_format::{Address, Bytes, Device, DeviceIndex, Place};

use super::Driver;
use super::abi::*;

/// The answer that `query` writes through its pointer, if it succeeds.
fn ask<T: Default>(query: impl FnOnce(*mut T) -> CUresult) -> Option<T> {
    let mut answer = T::default();
    query(&raw mut answer).succeeded().then_some(answer)
}

fn device_place(ordinal: Option<c_int>) -> Place {
    ordinal.map_or(Place::Unknown, |ordinal| CUmemLocation::device(ordinal).place())
}

impl Driver {
    pub fn is_initialised(&self) -> bool {
        // SAFETY: Writes one integer.
        ask(|out| unsafe { self.cuDeviceGetCount(out) }).is_some()
    }

    #[inline]
    pub fn current_device(&self) -> Place {
        // SAFETY: Writes one integer.
        device_place(ask(|out| unsafe { self.cuCtxGetDevice(out) }))
    }

    /// Goes by way of the stream's context, because `cuStreamGetDevice` is refused during a
    /// graph capture.
    ///
    /// # Safety
    ///
    /// `handle` must be a live stream.
    pub unsafe fn stream_device(&self, handle: u64) -> Place {
        // SAFETY: Each query writes one handle, and the push is undone by the pop.
        unsafe {
            let Some(context) = ask(|out| self.cuStreamGetCtx(CUstream(handle as usize), out)) else {
                return Place::Unknown;
            };
            if ask(|out| self.cuCtxGetCurrent(out)) == Some(context) {
                return self.current_device();
            }
            if !self.cuCtxPushCurrent_v2(context).succeeded() {
                return Place::Unknown;
            }
            let place = self.current_device();
            ask(|out| self.cuCtxPopCurrent_v2(out));
            place
        }
    }

    pub fn pointer_place(&self, address: Address) -> Place {
        let attribute = |attribute| {
            // SAFETY: Both attributes are integers, and the driver validates the pointer.
            ask::<c_int>(|out| unsafe {
                self.cuPointerGetAttribute(out.cast(), attribute, CUdeviceptr(address.0))
            })
        };
        match attribute(CUpointer_attribute::MEMORY_TYPE) {
            None => Place::Unknown,
            Some(MEMORY_TYPE_HOST) => Place::PinnedHost,
            Some(_) => device_place(attribute(CUpointer_attribute::DEVICE_ORDINAL)),
        }
    }

    pub fn describe(&self, index: DeviceIndex) -> Device {
        let device = index.0 as c_int;
        let mut name = [0u8; 256];
        // SAFETY: Each query writes within what it is given. `name` keeps its last zero.
        let (named, uuid, capacity) = unsafe {
            (
                self.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device),
                // Only the second version tells MIG instances apart.
                ask(|out| self.cuDeviceGetUuid_v2(out, device))
                    .or_else(|| ask(|out| self.cuDeviceGetUuid(out, device))),
                ask(|out| self.cuDeviceTotalMem_v2(out, device)),
            )
        };
        let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| named.succeeded());
        Device {
            index,
            uuid: uuid.map(|CUuuid(bytes)| {
                let hex = format!("{:032x}", u128::from_be_bytes(bytes));
                format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
            }),
            name: name.map(|name| name.to_string_lossy().into_owned()),
            capacity: capacity.map(|bytes| Bytes(bytes as u64)),
        }
    }
}
