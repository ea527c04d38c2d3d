//! Calls that create, find and destroy memory pools.

use vramtrace_format::{Api, ObjectKind, Place, Stream};

use super::call::{Footprint, Intercepted, aside, raw, written};
use crate::driver::HandleKind;
use crate::driver::abi::*;
use crate::session::Pool;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// A pool belongs to no context, and takes nothing from the card until it is used.
    pub unsafe fn create_pool(self, out: *mut CUmemoryPool, properties: *const CUmemPoolProps) -> CUresult {
        self.acquire(Footprint::Stays, |session, result| {
            result.succeeded().then(|| {
                // SAFETY: The driver has just read the properties, and written the handle.
                let (handle, properties) = unsafe { (written(result, out).0, &*properties) };
                let pool = describe(properties.location, properties.allocation_type);
                session.watch().set_pool(handle, Some(Pool { was_created: true, ..pool }));
                let key = HandleKind::MemoryPool.key(handle);
                raw(Api::MemPoolCreate, key, 1, Place::Objects(ObjectKind::MemoryPool), Stream::NONE)
            })
        })
    }

    /// Remembers where a pool is, so that even its failed allocations have a device.
    pub unsafe fn learn_pool(
        self,
        out: *mut CUmemoryPool,
        asked_for: impl FnOnce() -> (CUmemLocation, CUmemAllocationType),
    ) -> CUresult {
        let result = (self.real)();
        if result.succeeded() {
            // SAFETY: Passed on from the caller.
            let handle = unsafe { written(result, out) }.0;
            aside(|session| {
                let is_new = !session.watch().pools().contains_key(&handle);
                is_new.then(|| {
                    let (location, kind) = asked_for();
                    session.watch().set_pool(handle, Some(describe(location, kind)))
                })
            });
        }
        result
    }

    /// The sampler must stop using the pool before the driver destroys it.
    pub fn destroy_pool(self, handle: CUmemoryPool) -> CUresult {
        let forgotten = aside(|session| session.watch().set_pool(handle.0, None)).flatten();
        let result = self.destroy(Api::MemPoolDestroy, HandleKind::MemoryPool, handle.0);
        if !result.succeeded() {
            aside(|session| session.watch().set_pool(handle.0, forgotten));
        }
        result
    }
}

fn describe(location: CUmemLocation, kind: CUmemAllocationType) -> Pool {
    Pool { place: location.place(), was_created: false, is_managed: kind == CUmemAllocationType::MANAGED }
}
