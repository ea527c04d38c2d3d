//! The types of `cuda.h` that the hooks need.

#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_uint};

use vramtrace_format::{CallResult, DeviceIndex, Place, Stream};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct CUresult(pub c_uint);

impl CUresult {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_FOUND: Self = Self(500);

    pub fn succeeded(self) -> bool {
        self == Self::SUCCESS
    }
}

impl From<CUresult> for CallResult {
    fn from(result: CUresult) -> Self {
        Self(result.0)
    }
}

/// `unsigned long long`, which C tells apart from `cuuint64_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CUdeviceptr(pub u64);

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub usize);
    )*};
}

handles!(CUcontext, CUstream, CUmemoryPool);

impl CUstream {
    /// The stream that the handle means in a function whose null stream is `default`.
    pub fn or(self, default: Stream) -> Stream {
        if self.0 == 0 { default } else { Stream::from(self.0 as u64) }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CUpointer_attribute(pub c_uint);

impl CUpointer_attribute {
    pub const MEMORY_TYPE: Self = Self(2);
    pub const DEVICE_ORDINAL: Self = Self(9);
}

pub const MEMORY_TYPE_HOST: c_int = 1;

#[repr(transparent)]
pub struct CUdriverProcAddressQueryResult(c_uint);

#[derive(Default)]
#[repr(C)]
pub struct CUuuid(pub [u8; 16]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CUmemLocation {
    pub kind: c_uint,
    pub id: c_int,
}

/// The leading fields only.
#[repr(C)]
pub struct CUmemPoolProps {
    pub allocation_type: c_uint,
    pub handle_types: c_uint,
    pub location: CUmemLocation,
}

impl CUmemLocation {
    const DEVICE: c_uint = 1;
    const HOST_KINDS: std::ops::RangeInclusive<c_uint> = 2..=4;

    pub fn device(id: c_int) -> Self {
        Self { kind: Self::DEVICE, id }
    }

    pub fn place(self) -> Place {
        match u32::try_from(self.id) {
            Ok(index) if self.kind == Self::DEVICE => Place::Device(DeviceIndex(index)),
            _ if Self::HOST_KINDS.contains(&self.kind) => Place::PinnedHost,
            _ => Place::Unknown,
        }
    }
}
