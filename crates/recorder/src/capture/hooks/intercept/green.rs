//! Calls on green contexts. Each is a part of its device's primary context, which it retains.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use vramtrace_format::{Address, Api, ObjectKind, Place, Stream};

use super::call::{Footprint, Intercepted, aside, raw, written};
use super::devices;
use crate::driver::HandleKind;
use crate::driver::abi::{CUgreenCtx, CUmemLocation, CUresult, CUstream};
use crate::session::RawCall;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// Its key is that of the `CUcontext` that stands for it, since other calls know it by that.
    pub unsafe fn create_green_context(self, out: *mut CUgreenCtx, device: c_int) -> CUresult {
        let (driver, context_place) = (self.driver, CUmemLocation::device(device).place());
        if driver.has_device(device) {
            aside(|session| devices::watch(session, context_place, driver).map(|_| session.demand_sample()));
        }
        let result = self.acquire(Footprint::Changes, |session, result| {
            let (mut key, mut related) = (Address(0), Address(0));
            if result.succeeded() {
                // SAFETY: The driver has just made the green context, which keeps the primary one active.
                (key, related) = unsafe {
                    (driver.green_context(written(result, out))?.0, driver.active_primary(device)?)
                };
                let watched = devices::watch(session, context_place, driver);
                watched.inspect(|watched| _ = watched.primary_retains.fetch_add(1, Ordering::Relaxed));
            }
            let green =
                raw(Api::GreenCtxCreate, key, 1, Place::Objects(ObjectKind::GreenContext), Stream::NONE);
            result.looked_for_memory().then_some(RawCall { related, context_place, ..green })
        });
        aside(|session| session.demand_sample());
        result
    }

    /// It is recorded as two calls, since it also releases the primary context.
    pub unsafe fn destroy_green_context(self, green: CUgreenCtx) -> CUresult {
        // SAFETY: The driver is about to dereference the handle too.
        let found = aside(|_| unsafe { self.driver.green_context(green) }).flatten();
        let Some((key, Place::Device(device))) = found else { return (self.real)() };
        // Until the real call has returned, a sample would still have the green context's memory.
        let changing = aside(|session| session.watch().changing());
        let Self { driver, registers, null_stream, .. } = self;
        Intercepted { driver, registers, null_stream, real: || CUresult::SUCCESS }
            .free(Api::GreenCtxDestroy, key);
        let real = || {
            let _changing = changing;
            (self.real)()
        };
        Intercepted { driver, registers, null_stream, real }
            .release_primary(Api::DevicePrimaryCtxRelease, device.0 as c_int)
    }

    pub unsafe fn create_green_stream(self, out: *mut CUstream, green: CUgreenCtx) -> CUresult {
        let driver = self.driver;
        self.acquire(Footprint::Changes, |_, result| {
            // SAFETY: The driver has just accepted the green context, and written the stream.
            let (stream, (related, context_place)) =
                unsafe { (written(result, out), result.succeeded().then(|| driver.green_context(green))??) };
            let key = HandleKind::Stream.key(stream.0);
            let stream = raw(Api::StreamCreate, key, 1, Place::Objects(ObjectKind::Stream), Stream::NONE);
            Some(RawCall { related, context_place, ..stream })
        })
    }
}
