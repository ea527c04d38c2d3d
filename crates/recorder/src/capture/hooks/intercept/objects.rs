//! Calls that make and end contexts and streams.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use vramtrace_format::{Address, Api, ObjectKind, Place, Stream};

use super::call::{Footprint, Intercepted, aside, raw, written};
use super::devices;
use crate::driver::HandleKind;
use crate::driver::abi::{CUcontext, CUmemLocation, CUresult};
use crate::lifecycle;
use crate::session::RawCall;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// Takes a sample before and after a new context, to measure how much memory the context takes.
    pub unsafe fn create_context(self, api: Api, out: *mut CUcontext, device: c_int) -> CUresult {
        let (driver, context_place) = (self.driver, CUmemLocation::device(device).place());
        let is_new =
            driver.has_device(device) && (api == Api::CtxCreate || !driver.is_primary_active(device));
        if is_new {
            aside(|session| devices::watch(session, context_place, driver).map(|_| session.demand_sample()));
        }
        let result = self.acquire(Footprint::Changes, |session, result| {
            if api == Api::DevicePrimaryCtxRetain && result.succeeded() {
                devices::watch(session, context_place, driver)?
                    .primary_retains
                    .fetch_add(1, Ordering::Relaxed);
            }
            // SAFETY: Passed on from the caller.
            let key = HandleKind::Context.key(unsafe { written(result, out) }.0);
            let context = raw(api, key, 1, Place::Objects(ObjectKind::Context), Stream::NONE);
            result.looked_for_memory().then_some(RawCall { context_place, ..context })
        });
        if is_new {
            aside(|session| session.demand_sample());
        }
        result
    }

    pub fn destroy_context(self, context: CUcontext) -> CUresult {
        sample_around(|| self.destroy(Api::CtxDestroy, HandleKind::Context, context.0))
    }

    /// Only the last release ends the context, and the hooks may not have seen every retain. So
    /// the driver is asked afterwards.
    pub fn release_primary(self, api: Api, device: c_int) -> CUresult {
        let (driver, context_place) = (self.driver, CUmemLocation::device(device).place());
        let request = RawCall { context_place, ..raw(api, Address(0), 0, Place::Unknown, Stream::NONE) };
        let is_release = api == Api::DevicePrimaryCtxRelease;
        let is_retained = is_release
            && lifecycle::running().is_some_and(|session| {
                let watched =
                    session.watch().devices().find(|device| Place::Device(device.index) == context_place);
                watched.is_some_and(|device| device.primary_retains.fetch_sub(1, Ordering::Relaxed) > 1)
            });
        let release = || {
            self.release_if(Footprint::Changes, request, |result| {
                if result.succeeded() && is_release && driver.is_primary_active(device) {
                    CUresult::STILL_RETAINED
                } else {
                    result
                }
            })
        };
        if is_retained { release() } else { sample_around(release) }
    }

    pub unsafe fn create_stream(self, out: *mut usize) -> CUresult {
        // SAFETY: Passed on from the caller.
        unsafe { self.create_in_context(Api::StreamCreate, ObjectKind::Stream, HandleKind::Stream, out) }
    }

    pub fn destroy(self, api: Api, kind: HandleKind, handle: usize) -> CUresult {
        self.free(api, kind.key(handle))
    }

    unsafe fn create_in_context(
        self,
        api: Api,
        object: ObjectKind,
        kind: HandleKind,
        out: *mut usize,
    ) -> CUresult {
        self.owned_by_context(api, Some(Place::Objects(object)), |result| {
            // SAFETY: Passed on from the caller.
            (kind.key(unsafe { written(result, out) }), result.looked_for_memory().into())
        })
    }
}

/// Takes a sample before and after a context ends. The first is the last one to include the context,
/// and the run often ends before the next regular sample.
fn sample_around(end_context: impl FnOnce() -> CUresult) -> CUresult {
    lifecycle::demand_sample();
    let result = end_context();
    lifecycle::demand_sample();
    result
}
