//! Every driver function that the recorder hooks or calls: its signature, and what it means.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use vramtrace_format::{Api, Stream};

use super::abi::*;
use super::intercept::Intercepted;
use super::{DRIVER_SLOTS, DRIVERS, Driver};
use crate::stack::Registers;

macro_rules! driver_functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(=> |$call:ident| $meaning:expr)?;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Function { $($name),* }

        impl Function {
            pub const COUNT: usize = [$(Self::$name),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }

            /// The address of the hook that forwards to each driver slot.
            pub fn hooks(self) -> Option<[usize; DRIVER_SLOTS]> {
                match self {
                    $(Self::$name => driver_functions!(@hooks $name($($argument: $type),*) $($call $meaning)?)),*
                }
            }

            #[cfg(test)]
            pub fn parameters(self) -> Vec<super::signatures::Parameter> {
                match self { $(Self::$name => vec![$(super::signatures::Parameter::of::<$type>()),*]),* }
            }
        }

        /// The driver's own functions, past the hooks. Safe to call as the C functions are.
        impl Driver {
            $(
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> CUresult {
                    type Real = unsafe extern "C" fn($($type),*) -> CUresult;
                    // SAFETY: The slot holds zero or the driver's function of this name, whose
                    // signature the conformance suite checks against `cuda.h`.
                    unsafe {
                        let real = std::mem::transmute::<usize, Option<Real>>(self.real(Function::$name));
                        real.map_or(CUresult::NOT_FOUND, |real| real($($argument),*))
                    }
                }
            )*
        }
    };
    (@hooks $name:ident($($argument:ident: $type:ty),*)) => { None };
    (@hooks $name:ident($($argument:ident: $type:ty),*) $call:ident $meaning:expr) => {{
        unsafe extern "C" fn hook<const SLOT: usize>($($argument: $type),*) -> CUresult {
            // Taken here, so that stacks start at the program's call and hold no frame of ours.
            let registers = Registers::here();
            // SAFETY: The program's arguments, unchanged.
            unsafe { handle(&DRIVERS.slots[SLOT], &registers, $($argument),*) }
        }
        #[inline(never)]
        #[allow(unused_unsafe)]
        unsafe fn handle(driver: &'static Driver, registers: &Registers, $($argument: $type),*) -> CUresult {
            // SAFETY: The program vouches for its arguments, and each meaning reads through them
            // only after the driver has accepted them.
            unsafe {
                let $call = Intercepted { driver, registers, real: || driver.$name($($argument),*) };
                $meaning
            }
        }
        Some([hook::<0>, hook::<1>, hook::<2>, hook::<3>].map(|hook| hook as usize))
    }};
}

driver_functions! {
    cuInit(flags: c_uint) => |call| call.init();
    cuGetProcAddress(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64)
        => |call| call.lookup(name, out, version);
    cuGetProcAddress_v2(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64,
        status: *mut CUdriverProcAddressQueryResult)
        => |call| call.lookup(name, out, version);

    cuMemAlloc_v2(out: *mut CUdeviceptr, size: usize)
        => |call| call.allocate_in_context(Api::MemAlloc, out, size);
    cuMemAllocManaged(out: *mut CUdeviceptr, size: usize, flags: c_uint)
        => |call| call.allocate_in_context(Api::MemAllocManaged, out, size);
    cuMemAllocPitch_v2(out: *mut CUdeviceptr, pitch: *mut usize, width: usize, height: usize, element: c_uint)
        => |call| call.allocate_pitched(out, pitch, width, height);
    cuMemFree_v2(pointer: CUdeviceptr) => |call| call.free(Api::MemFree, pointer.0, Stream::None);

    cuMemAllocAsync(out: *mut CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, stream.or(Stream::Legacy));
    cuMemAllocAsync_ptsz(out: *mut CUdeviceptr, size: usize, stream: CUstream)
        => |call| call.allocate_on_stream(out, size, stream.or(Stream::PerThread));
    cuMemAllocFromPoolAsync(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream)
        => |call| call.allocate_from_pool(out, size, pool, stream.or(Stream::Legacy));
    cuMemAllocFromPoolAsync_ptsz(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream)
        => |call| call.allocate_from_pool(out, size, pool, stream.or(Stream::PerThread));
    cuMemFreeAsync(pointer: CUdeviceptr, stream: CUstream)
        => |call| call.free(Api::MemFreeAsync, pointer.0, stream.or(Stream::Legacy));
    cuMemFreeAsync_ptsz(pointer: CUdeviceptr, stream: CUstream)
        => |call| call.free(Api::MemFreeAsync, pointer.0, stream.or(Stream::PerThread));

    cuMemAllocHost_v2(out: *mut *mut c_void, size: usize) => |call| call.allocate_pinned(Api::MemAllocHost, out, size);
    cuMemHostAlloc(out: *mut *mut c_void, size: usize, flags: c_uint)
        => |call| call.allocate_pinned(Api::MemHostAlloc, out, size);
    cuMemFreeHost(pointer: *mut c_void) => |call| call.free(Api::MemFreeHost, pointer as u64, Stream::None);

    cuMemPoolCreate(out: *mut CUmemoryPool, properties: *const CUmemPoolProps)
        => |call| call.learn_pool(out, || (*properties).location);
    cuDeviceGetDefaultMemPool(out: *mut CUmemoryPool, device: c_int)
        => |call| call.learn_pool(out, || CUmemLocation::device(device));
    cuDeviceGetMemPool(out: *mut CUmemoryPool, device: c_int)
        => |call| call.learn_pool(out, || CUmemLocation::device(device));

    cuCtxGetCurrent(out: *mut CUcontext);
    cuCtxGetDevice(out: *mut c_int);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(out: *mut CUcontext);
    cuStreamGetCtx(stream: CUstream, out: *mut CUcontext);
    cuPointerGetAttribute(out: *mut c_void, attribute: CUpointer_attribute, pointer: CUdeviceptr);
    cuDeviceGetCount(out: *mut c_int);
    cuDeviceGetName(out: *mut c_char, length: c_int, device: c_int);
    cuDeviceGetUuid(out: *mut CUuuid, device: c_int);
    cuDeviceGetUuid_v2(out: *mut CUuuid, device: c_int);
    cuDeviceTotalMem_v2(out: *mut usize, device: c_int);
}

impl Function {
    /// The name that `cuGetProcAddress` takes.
    pub fn base_name(self) -> &'static str {
        self.name().split('_').next().unwrap_or_default()
    }
}
