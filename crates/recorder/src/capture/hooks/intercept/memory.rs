//! Calls that allocate, map and free memory.

use std::ffi::c_void;
use std::sync::atomic::Ordering;

use vramtrace_format::{Address, Api, Place, Stream};

use super::call::{Footprint, Intercepted, raw, written};
use super::devices;
use crate::driver::HandleKind;
use crate::driver::abi::*;
use crate::lifecycle;
use crate::session::{Pool, RawCall};

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    pub unsafe fn allocate_in_context(self, api: Api, out: *mut CUdeviceptr, size: usize) -> CUresult {
        // SAFETY: Passed on from the caller.
        self.owned_by_context(api, None, |result| (Address(unsafe { written(result, out) }.0), size))
    }

    pub unsafe fn allocate_pitched(
        self,
        out: *mut CUdeviceptr,
        pitch: *mut usize,
        width: usize,
        height: usize,
    ) -> CUresult {
        self.owned_by_context(Api::MemAllocPitch, None, |result| {
            // SAFETY: Passed on from the caller.
            let (pointer, pitch) = unsafe { (written(result, out), written(result, pitch)) };
            (Address(pointer.0), pitch.max(width).saturating_mul(height))
        })
    }

    pub unsafe fn allocate_pinned(self, api: Api, out: *mut *mut c_void, size: usize) -> CUresult {
        self.owned_by_context(api, Some(Place::PinnedHost), |result| {
            // SAFETY: Passed on from the caller.
            (Address(unsafe { written(result, out) } as u64), size)
        })
    }

    pub fn register_host_memory(self, pointer: *mut c_void, size: usize) -> CUresult {
        let key = HandleKind::RegisteredHostMemory.key(pointer as usize);
        self.owned_by_context(Api::MemHostRegister, Some(Place::PinnedHost), |_| (key, size))
    }

    /// `size` is called only if the driver got as far as looking for memory.
    pub unsafe fn create_array(self, out: *mut usize, size: impl FnOnce() -> usize) -> CUresult {
        self.owned_by_context(Api::ArrayCreate, None, |result| {
            // SAFETY: Passed on from the caller.
            (
                HandleKind::Array.key(unsafe { written(result, out) }),
                if result.looked_for_memory() { size() } else { 0 },
            )
        })
    }

    pub unsafe fn import(self, api: Api, out: *mut CUdeviceptr) -> CUresult {
        let driver = self.driver;
        self.owned_by_context(api, Some(Place::Imported), |result| {
            // SAFETY: Passed on from the caller.
            let pointer = unsafe { written(result, out) };
            // For an import, size zero means that the size is unknown.
            (
                Address(pointer.0),
                if result.succeeded() { driver.size_of_block(pointer).unwrap_or(0) } else { 0 },
            )
        })
    }

    /// `pool` is `None` for the current pool of the stream's device.
    pub unsafe fn allocate_on_stream(
        self,
        out: *mut CUdeviceptr,
        size: usize,
        pool: Option<CUmemoryPool>,
        stream: CUstream,
    ) -> CUresult {
        let (driver, stream) = (self.driver, stream.or(self.null_stream));
        self.acquire(Footprint::Stays, |session, result| {
            // SAFETY: Passed on from the caller. The driver dereferences stream handles, so one is
            // asked about only if the driver got as far as looking for memory.
            let (address, (context, context_place), graph) = unsafe {
                let is_valid = result.looked_for_memory() && size > 0;
                let is_captured = is_valid && session.watch().may_be_capturing();
                let context = match stream.handle() {
                    Some(handle) if is_valid => driver.stream_context(handle),
                    Some(_) => Default::default(),
                    None => driver.current_context(),
                };
                (
                    Address(written(result, out).0),
                    context,
                    is_captured.then(|| driver.capturing_graph(stream)).flatten(),
                )
            };
            let known = pool.and_then(|pool| session.watch().pools().get(&pool.0).copied());
            // A managed pool's location is only a preference.
            let is_managed = known.is_some_and(|pool| pool.is_managed);
            let place = pool.filter(|_| !is_managed).map_or(context_place, |_| {
                known
                    .map(|pool| pool.place)
                    .filter(|place| *place != Place::Unknown)
                    .unwrap_or_else(|| driver.pointer_place(address))
            });
            if let (Some(pool), None, Place::Device(index)) = (pool, known, place)
                && session.is_joined()
            {
                // It was created or found before the recording.
                let was_created = driver.default_pool(index).is_some_and(|default| default.0 != pool.0);
                session.watch().set_pool(pool.0, Some(Pool { place, was_created, is_managed: false }));
            }
            if let Some(device) = devices::watch(session, place, driver)
                .filter(|device| !device.uses_pools.load(Ordering::Relaxed))
            {
                device.uses_pools.store(true, Ordering::Release);
            }
            let (api, related) = match (graph, pool) {
                (Some(graph), _) => (Api::GraphAddMemAllocNode, graph),
                (None, None) => (Api::MemAllocAsync, context),
                (None, Some(_)) if is_managed => (Api::MemAllocFromManagedPool, context),
                (None, Some(_)) => (Api::MemAllocFromPoolAsync, context),
            };
            Some(RawCall { related, context_place, ..raw(api, address, size, place, stream) })
        })
    }

    pub fn free(self, api: Api, address: Address) -> CUresult {
        self.release(Footprint::Changes, raw(api, address, 0, Place::Unknown, Stream::NONE))
    }

    pub unsafe fn free_on_stream(self, pointer: CUdeviceptr, stream: CUstream) -> CUresult {
        let stream = stream.or(self.null_stream);
        let request = |api| raw(api, Address(pointer.0), 0, Place::Unknown, stream);
        let may_be_captured = pointer.0 != 0 && lifecycle::may_be_capturing();
        // SAFETY: The driver is about to dereference the stream too.
        match may_be_captured.then(|| unsafe { self.driver.capturing_graph(stream) }).flatten() {
            Some(related) => self.acquire(Footprint::Stays, |_, result| {
                result.succeeded().then(|| RawCall { related, ..request(Api::GraphAddMemFreeNode) })
            }),
            None => self.release(Footprint::Stays, request(Api::MemFreeAsync)),
        }
    }

    pub unsafe fn create_physical(
        self,
        out: *mut CUmemGenericAllocationHandle,
        size: usize,
        properties: *const CUmemAllocationProp,
    ) -> CUresult {
        let (related, context_place) = self.driver.current_context();
        self.acquire(Footprint::Changes, |_, result| {
            // NCCL asks for a fabric handle first, and falls back if the driver declines.
            let were_read = result.looked_for_memory() || result.declined();
            // SAFETY: Passed on from the caller.
            let (handle, properties) =
                unsafe { (written(result, out), if were_read { properties.as_ref() } else { None }) };
            let place = properties.map_or(Place::Unknown, |properties| properties.location.place());
            Some(RawCall {
                related,
                context_place,
                ..raw(Api::MemCreate, handle.key(), size, place, Stream::NONE)
            })
        })
    }

    pub unsafe fn retain_physical(self, out: *mut CUmemGenericAllocationHandle) -> CUresult {
        self.acquire(Footprint::Stays, |_, result| {
            // SAFETY: Passed on from the caller.
            let key = unsafe { written(result, out) }.key();
            result
                .succeeded()
                .then(|| raw(Api::MemRetainAllocationHandle, key, 0, Place::Unknown, Stream::NONE))
        })
    }

    pub fn map(self, pointer: CUdeviceptr, size: usize, handle: CUmemGenericAllocationHandle) -> CUresult {
        let mapping = raw(Api::MemMap, Address(pointer.0), size, Place::Unknown, Stream::NONE);
        self.acquire(Footprint::Stays, |_, result| {
            result.succeeded().then_some(RawCall { related: handle.key(), ..mapping })
        })
    }

    pub fn unmap(self, pointer: CUdeviceptr, size: usize) -> CUresult {
        self.release(
            Footprint::Changes,
            raw(Api::MemUnmap, Address(pointer.0), size, Place::Unknown, Stream::NONE),
        )
    }

    /// For a block that is freed when the current context is destroyed. The block is on that context's
    /// device, unless `place` says otherwise.
    #[inline]
    pub(super) fn owned_by_context(
        self,
        api: Api,
        place: Option<Place>,
        block: impl FnOnce(CUresult) -> (Address, usize),
    ) -> CUresult {
        let driver = self.driver;
        self.acquire(Footprint::Changes, |_, result| {
            let ((address, size), (related, context_place)) = (block(result), driver.current_context());
            let address = if result.succeeded() { address } else { Address(0) };
            Some(RawCall {
                related,
                context_place,
                ..raw(api, address, size, place.unwrap_or(context_place), Stream::NONE)
            })
        })
    }
}
