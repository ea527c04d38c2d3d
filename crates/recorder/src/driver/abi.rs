//! The types of `cuda.h` that the hooks need.

#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_uint};

use vramtrace_format::{Address, CallResult, DeviceIndex, Place, Stream};

use super::handles::HandleKind;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct CUresult(pub c_uint);

impl CUresult {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const CAPTURE_INVALIDATED: Self = Self(901);
    /// Not one of the driver's results. The recorder stores it for a release that left the context alive.
    pub const STILL_RETAINED: Self = Self(0xffff);

    /// The driver accepted the arguments.
    pub fn looked_for_memory(self) -> bool {
        self.succeeded() || self == Self::OUT_OF_MEMORY
    }

    /// The driver read the arguments, and does not offer what they ask for.
    pub fn declined(self) -> bool {
        self == Self::NOT_PERMITTED || self == Self::NOT_SUPPORTED
    }

    pub fn succeeded(self) -> bool {
        self == Self::SUCCESS
    }
}

impl From<CUresult> for CallResult {
    fn from(result: CUresult) -> Self {
        Self(result.0)
    }
}

/// `unsigned long long`, which in C is a different type from `cuuint64_t`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct CUdeviceptr(pub u64);

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub usize);
    )*};
}

handles!(
    CUcontext,
    CUstream,
    CUmemoryPool,
    CUarray,
    CUmipmappedArray,
    CUmodule,
    CUfunction,
    CUkernel,
    CUevent,
    CUgreenCtx,
    CUdevResourceDesc,
    CUlibrary,
    CUgraph,
    CUgraphExec,
    CUgraphNode,
    CUexternalMemory,
    CUmemGenericAllocationHandle
);

/// Enums that are passed on, or that the recorder sets.
macro_rules! enums {
    ($($name:ident $({ $($constant:ident = $value:literal),* })?),*) => {$(
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub c_uint);

        $(impl $name { $(pub const $constant: Self = Self($value);)* })?
    )*};
}

enums! {
    CUpointer_attribute { MEMORY_TYPE = 2, DEVICE_ORDINAL = 9 },
    CUmemAllocationType { PINNED = 1, MANAGED = 2 },
    CUmemPool_attribute { RELEASE_THRESHOLD = 4, RESERVED = 5, RESERVED_HIGH = 6, USED = 7 },
    CUgraphMem_attribute { RESERVED = 2 },
    CUstreamCaptureMode { RELAXED = 2 },
    CUstreamCaptureStatus { ACTIVE = 1 },
    CUdriverProcAddressQueryResult, CUjit_option, CUlibraryOption, CUgraphExecUpdateResult
}

/// Structs that are only passed on, by pointer.
macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

opaque!(
    CUexecAffinityParam,
    CUctxCreateParams,
    CUmemPoolPtrExportData,
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC,
    CUgraphEdgeData,
    CUDA_GRAPH_INSTANTIATE_PARAMS,
    CUgraphExecUpdateResultInfo
);

/// `unsigned long long`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct LongFlags(u64);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CUipcMemHandle([u8; 64]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CUipcEventHandle([u8; 64]);

impl CUmemGenericAllocationHandle {
    pub fn key(self) -> Address {
        HandleKind::VirtualMemory.key(self.0)
    }
}

impl CUstream {
    /// The stream that the handle means in a function whose null stream is `default`.
    pub fn or(self, default: Stream) -> Stream {
        if self.0 == 0 { default } else { Stream::from(self.0 as u64) }
    }
}

pub const MEMORY_TYPE_HOST: c_int = 1;

#[derive(Default)]
#[repr(C)]
pub struct CUuuid(pub [u8; 16]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CUmemLocation {
    pub kind: c_uint,
    pub id: c_int,
}

#[repr(C)]
pub struct CUmemPoolProps {
    pub allocation_type: CUmemAllocationType,
    handle_types: c_uint,
    pub location: CUmemLocation,
    rest: [u64; 9],
}

/// The leading fields only.
#[repr(C)]
pub struct CUmemAllocationProp {
    allocation_type: c_uint,
    handle_types: c_uint,
    pub location: CUmemLocation,
}

#[repr(C)]
pub struct CUDA_MEM_ALLOC_NODE_PARAMS {
    pub pool: CUmemPoolProps,
    access: [usize; 2],
    pub size: usize,
    pub pointer: CUdeviceptr,
}

/// The leading fields only. A node that frees has its pointer where `allocation` begins.
#[repr(C)]
pub struct CUgraphNodeParams {
    pub kind: c_uint,
    reserved: [c_int; 3],
    pub allocation: CUDA_MEM_ALLOC_NODE_PARAMS,
}

impl CUgraphNodeParams {
    pub const ALLOCATES: c_uint = 10;
    pub const FREES: c_uint = 11;
}

/// Any integer, enum or pointer. A function's arguments can be passed on as these, whatever their types.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Word(pub usize);

impl Word {
    pub fn address(self) -> Address {
        Address(self.0 as u64)
    }
}

/// The leading fields only.
#[repr(C)]
pub struct CUlaunchConfig {
    dimensions_and_shared_bytes: [c_uint; 7],
    pub stream: CUstream,
}

#[repr(C)]
pub struct CUDA_MEMCPY2D {
    pub from: RectangleSide,
    pub to: RectangleSide,
    pub width: usize,
    pub height: usize,
}

#[repr(C)]
pub struct RectangleSide {
    pub left: usize,
    pub top: usize,
    pub kind: c_uint,
    pub host: u64,
    pub device: u64,
    array: CUarray,
    pub pitch: usize,
}

impl RectangleSide {
    pub const HOST: c_uint = 1;
    pub const DEVICE: c_uint = 2;
    pub const UNIFIED: c_uint = 4;
}

/// The leading fields only. For an array, `address` is its handle.
#[repr(C)]
pub struct CUDA_RESOURCE_DESC {
    kind: c_uint,
    pub address: CUdeviceptr,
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
