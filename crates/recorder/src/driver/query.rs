//! The recorder's own questions to the driver. None initialises it, creates a context,
//! synchronises, or disturbs a graph capture.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ops::ControlFlow;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use vramtrace_format::{Address, Bytes, Device, DeviceIndex, Place, Stream};

use super::abi::*;
use super::function_table::function_table;
use super::handles::HandleKind;
use super::remembered::{self, Asked};
use crate::os::{self, SavedErrno};

function_table! {
    Query, QueryFunctions;

    cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, active: *mut c_int);
    cuMemGetAddressRange_v2(base: *mut CUdeviceptr, size: *mut usize, pointer: CUdeviceptr);
    cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, out: *mut c_void);
    cuDeviceGetGraphMemAttribute(device: c_int, attribute: CUgraphMem_attribute, out: *mut c_void);
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);
    cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut CUstreamCaptureStatus, id: *mut u64,
        graph: *mut CUgraph, after: *mut *const CUgraphNode, count: *mut usize);
    cuCtxGetCurrent(out: *mut CUcontext);
    cuCtxGetDevice(out: *mut c_int);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(out: *mut CUcontext);
    cuStreamGetCtx(stream: CUstream, out: *mut CUcontext);
    cuStreamGetCtx_v2(stream: CUstream, out: *mut CUcontext, green: *mut CUgreenCtx);
    cuCtxFromGreenCtx(out: *mut CUcontext, green: CUgreenCtx);
    cuDevicePrimaryCtxRetain(out: *mut CUcontext, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuPointerGetAttribute(out: *mut c_void, attribute: CUpointer_attribute, pointer: CUdeviceptr);
    cuDeviceGetCount(out: *mut c_int);
    cuDeviceGetName(out: *mut c_char, length: c_int, device: c_int);
    cuDeviceGetUuid(out: *mut CUuuid, device: c_int);
    cuDeviceGetUuid_v2(out: *mut CUuuid, device: c_int);
    cuDeviceTotalMem_v2(out: *mut usize, device: c_int);
    cuDeviceGetDefaultMemPool(out: *mut CUmemoryPool, device: c_int);
    cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize);
    cuKernelGetParamInfo(kernel: CUkernel, index: usize, offset: *mut usize, size: *mut usize);
}

/// One loaded copy of the driver.
pub struct Driver {
    /// Where the driver is loaded. Zero while none is.
    bias: AtomicUsize,
    /// The driver's own code, so these calls bypass the hooks.
    pub functions: QueryFunctions,
}

/// A device's memory pools.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pools {
    pub reserved: Bytes,
    /// Only if it was asked for.
    pub used: Bytes,
    /// The highest high-water mark among them, and the release threshold of the pool that has it.
    pub high_water: Bytes,
    pub threshold: Option<Bytes>,
}

/// The answer that `query` writes through its pointer, if it succeeds.
fn ask<T: Default>(query: impl FnOnce(*mut T) -> CUresult) -> Option<T> {
    let (_errno, mut answer) = (SavedErrno::new(), T::default());
    query(&raw mut answer).succeeded().then_some(answer)
}

fn device_place(ordinal: Option<c_int>) -> Place {
    ordinal.map_or(Place::Unknown, |ordinal| CUmemLocation::device(ordinal).place())
}

impl Driver {
    pub const fn unloaded() -> Self {
        Self { bias: AtomicUsize::new(0), functions: QueryFunctions::empty() }
    }

    /// Where the driver is loaded, or zero.
    pub fn bias(&self) -> usize {
        self.bias.load(Ordering::Acquire)
    }

    pub fn mark_loaded_at(&self, bias: usize) {
        self.bias.store(bias, Ordering::Release);
    }

    /// Does nothing unless this is the driver at `bias`. The function pointers stay, because at exit
    /// other threads may still be calling them.
    pub fn mark_unloaded_from(&self, bias: usize) {
        let _ = self.bias.compare_exchange(bias, 0, Ordering::AcqRel, Ordering::Relaxed);
    }

    pub fn is_initialised(&self) -> bool {
        // SAFETY: Writes one integer.
        ask(|out| unsafe { self.functions.cuDeviceGetCount(out) }).is_some()
    }

    /// Those on which the process has its primary context.
    pub fn active_devices(&self) -> impl Iterator<Item = DeviceIndex> {
        // SAFETY: Writes one integer.
        let count = ask(|out| unsafe { self.functions.cuDeviceGetCount(out) }).unwrap_or(0);
        (0..count).filter(|device| self.is_primary_active(*device)).map(|device| DeviceIndex(device as u32))
    }

    pub fn has_device(&self, device: c_int) -> bool {
        // SAFETY: Writes one integer.
        ask(|out| unsafe { self.functions.cuDeviceGetCount(out) })
            .is_some_and(|count| (0..count).contains(&device))
    }

    pub fn is_primary_active(&self, device: c_int) -> bool {
        // SAFETY: Writes two integers.
        ask(|out| unsafe { self.functions.cuDevicePrimaryCtxGetState(device, &mut 0, out) })
            .is_some_and(|active| active != 0)
    }

    /// The calling thread's context, or zero, and its device.
    #[inline(always)]
    pub fn current_context(&self) -> (Address, Place) {
        // SAFETY: Each query writes one value.
        unsafe {
            let Some(context) = ask(|out| self.functions.cuCtxGetCurrent(out)) else {
                return (Address(0), Place::Unknown);
            };
            let found = remembered::or_ask(Asked::Context, context.0, || {
                let device = ask(|out| self.functions.cuCtxGetDevice(out))?;
                Some((HandleKind::Context.key(context.0), device_place(Some(device))))
            });
            found.unwrap_or((Address(0), Place::Unknown))
        }
    }

    /// A stream's context and device. `cuStreamGetDevice` is refused during a graph capture.
    ///
    /// # Safety
    ///
    /// `handle` must be a live stream.
    pub unsafe fn stream_context(&self, handle: u64) -> (Address, Place) {
        let stream = CUstream(handle as usize);
        // SAFETY: Each query writes only handles. Some drivers refuse the first for a green context's stream.
        let found = remembered::or_ask(Asked::Stream, stream.0, || unsafe {
            ask(|out| self.functions.cuStreamGetCtx(stream, out))
                .or_else(|| {
                    ask(|out| self.functions.cuStreamGetCtx_v2(stream, out, &mut CUgreenCtx::default()))
                })
                .and_then(|context| self.locate(context))
        });
        found.unwrap_or_default()
    }

    /// The context that stands for a green one, and its device.
    ///
    /// # Safety
    ///
    /// `green` must be live or null.
    pub unsafe fn green_context(&self, green: CUgreenCtx) -> Option<(Address, Place)> {
        // SAFETY: Writes one handle, which is live while `green` is.
        unsafe { self.locate(ask(|out| self.functions.cuCtxFromGreenCtx(out, green))?) }
    }

    /// # Safety
    ///
    /// Something must retain the primary context during the call, or asking for it would create it.
    pub unsafe fn active_primary(&self, device: c_int) -> Option<Address> {
        // SAFETY: Writes one handle, and the release undoes the retain.
        unsafe {
            let context = ask(|out| self.functions.cuDevicePrimaryCtxRetain(out, device))?;
            self.functions.cuDevicePrimaryCtxRelease_v2(device);
            Some(HandleKind::Context.key(context.0))
        }
    }

    /// A live context's key and device.
    #[inline]
    unsafe fn locate(&self, context: CUcontext) -> Option<(Address, Place)> {
        let (key, current) = (HandleKind::Context.key(context.0), self.current_context());
        if current.0 == key {
            return Some(current);
        }
        // SAFETY: The context is live, and the push is undone by the pop.
        unsafe {
            self.functions.cuCtxPushCurrent_v2(context).succeeded().then(|| {
                let (_, place) = self.current_context();
                ask(|out| self.functions.cuCtxPopCurrent_v2(out));
                (key, place)
            })
        }
    }

    /// The graph that a stream is being captured into.
    ///
    /// # Safety
    ///
    /// `stream` must be live.
    pub unsafe fn capturing_graph(&self, stream: Stream) -> Option<Address> {
        let (handle, mut graph) = (CUstream(u64::from(stream) as usize), CUgraph::default());
        // SAFETY: Writes two values. The other pointers are optional.
        let status = ask(|out| unsafe {
            self.functions.cuStreamGetCaptureInfo_v2(
                handle,
                out,
                null_mut(),
                &mut graph,
                null_mut(),
                null_mut(),
            )
        });
        (status? == CUstreamCaptureStatus::ACTIVE).then(|| HandleKind::Graph.key(graph.0))
    }

    /// # Safety
    ///
    /// `function` must be a live handle that can be launched.
    pub(super) unsafe fn function_parameter(
        &self,
        function: CUfunction,
        index: usize,
        size: &mut usize,
    ) -> CUresult {
        // SAFETY: Writes two integers.
        unsafe { self.functions.cuFuncGetParamInfo(function, index, &mut 0, size) }
    }

    /// # Safety
    ///
    /// As for `function_parameter`.
    pub(super) unsafe fn kernel_parameter(
        &self,
        kernel: CUkernel,
        index: usize,
        size: &mut usize,
    ) -> CUresult {
        // SAFETY: Writes two integers.
        unsafe { self.functions.cuKernelGetParamInfo(kernel, index, &mut 0, size) }
    }

    pub fn size_of_block(&self, pointer: CUdeviceptr) -> Option<usize> {
        // SAFETY: Writes one integer. The base is optional.
        ask(|out| unsafe { self.functions.cuMemGetAddressRange_v2(null_mut(), out, pointer) })
    }

    /// Keeps the program's `dlclose` from unloading the driver under the sampler.
    pub fn keep_loaded(&self) {
        let bias = self.bias();
        let name = os::for_each_object(|object| match object.bias == bias {
            true => ControlFlow::Break(object.name.to_owned()),
            false => ControlFlow::Continue(()),
        });
        name.inspect(|name| os::load_library(name));
    }

    /// Without this, asking about a pool would invalidate another thread's graph capture.
    pub fn exempt_this_thread_from_capture(&self) -> bool {
        // SAFETY: Exchanges one integer.
        unsafe { self.functions.cuThreadExchangeStreamCaptureMode(&mut { CUstreamCaptureMode::RELAXED }) }
            .succeeded()
    }

    pub fn default_pool(&self, index: DeviceIndex) -> Option<CUmemoryPool> {
        // SAFETY: Writes one handle.
        ask(|out| unsafe { self.functions.cuDeviceGetDefaultMemPool(out, index.0 as c_int) })
    }

    /// Of a device's default pool and the `created` pools, which must stay alive during the call.
    pub fn pools(
        &self,
        index: DeviceIndex,
        created: impl Iterator<Item = usize>,
        asks_use: bool,
    ) -> Option<Pools> {
        let default = self.default_pool(index)?;
        created.map(CUmemoryPool).chain([default]).try_fold(Pools::default(), |mut all, pool| {
            let read = |attribute| {
                // SAFETY: Each of the attributes has 64 bits, and the pool is alive.
                ask::<u64>(|out| unsafe { self.functions.cuMemPoolGetAttribute(pool, attribute, out.cast()) })
                    .map(Bytes)
            };
            all.reserved += read(CUmemPool_attribute::RESERVED)?;
            all.used += if asks_use { read(CUmemPool_attribute::USED)? } else { Bytes(0) };
            let high_water = read(CUmemPool_attribute::RESERVED_HIGH)?;
            if high_water > all.high_water {
                (all.high_water, all.threshold) = (high_water, read(CUmemPool_attribute::RELEASE_THRESHOLD));
            }
            Some(all)
        })
    }

    /// The pool must stay alive during the call.
    pub fn pool_reserved(&self, pool: usize) -> Option<Bytes> {
        // SAFETY: The attribute has 64 bits, and the pool is alive.
        let read = |out: *mut u64| unsafe {
            self.functions.cuMemPoolGetAttribute(
                CUmemoryPool(pool),
                CUmemPool_attribute::RESERVED,
                out.cast(),
            )
        };
        ask(read).map(Bytes)
    }

    pub fn graphs_reserved(&self, index: DeviceIndex) -> Option<Bytes> {
        // SAFETY: The attribute has 64 bits.
        let read = |out: *mut u64| unsafe {
            self.functions.cuDeviceGetGraphMemAttribute(
                index.0 as c_int,
                CUgraphMem_attribute::RESERVED,
                out.cast(),
            )
        };
        ask(read).map(Bytes)
    }

    pub fn pointer_place(&self, address: Address) -> Place {
        let attribute = |attribute| {
            // SAFETY: Both attributes are integers, and the driver validates the pointer.
            ask::<c_int>(|out| unsafe {
                self.functions.cuPointerGetAttribute(out.cast(), attribute, CUdeviceptr(address.0))
            })
        };
        match attribute(CUpointer_attribute::MEMORY_TYPE) {
            None => Place::Unknown,
            Some(MEMORY_TYPE_HOST) => Place::PinnedHost,
            Some(_) => device_place(attribute(CUpointer_attribute::DEVICE_ORDINAL)),
        }
    }

    /// For an address that a copy has accepted. True only if the CPU can surely read there.
    pub fn is_on_host(&self, address: Address) -> bool {
        let (_errno, mut kind) = (SavedErrno::new(), 0);
        let (out, pointer) = ((&raw mut kind).cast(), CUdeviceptr(address.0));
        // SAFETY: The attribute is an integer, and the driver validates the pointer.
        match unsafe { self.functions.cuPointerGetAttribute(out, CUpointer_attribute::MEMORY_TYPE, pointer) }
        {
            CUresult::SUCCESS => kind == MEMORY_TYPE_HOST,
            // The driver does not know ordinary memory.
            result => result == CUresult::INVALID_VALUE,
        }
    }

    pub fn describe(&self, index: DeviceIndex) -> Device {
        let device = index.0 as c_int;
        let mut name = [0u8; 256];
        // SAFETY: Each query writes within what it is given. `name` keeps its last zero.
        let (named, uuid, capacity) = unsafe {
            (
                self.functions.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device),
                // Only the second version tells MIG instances apart.
                ask(|out| self.functions.cuDeviceGetUuid_v2(out, device))
                    .or_else(|| ask(|out| self.functions.cuDeviceGetUuid(out, device))),
                ask(|out| self.functions.cuDeviceTotalMem_v2(out, device)),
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
