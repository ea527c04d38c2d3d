//! Calls that load code: a module, a library, or a kernel at its first launch.

use vramtrace_format::{Address, Api, Note, ObjectKind, Place, Stream};

use super::call::{Footprint, Intercepted, aside, raw, written};
use crate::driver::abi::{CUfunction, CUresult};
use crate::driver::{HandleKind, Image};
use crate::lifecycle;
use crate::session::{Watch, WorkKind};

const MODULES: Place = Place::Objects(ObjectKind::Module);

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    pub unsafe fn load_module(self, out: *mut usize, image: Image) -> CUresult {
        let driver = self.driver;
        // SAFETY: Passed on from the caller.
        let key = |result| HandleKind::Module.key(unsafe { written(result, out) });
        let result = self.owned_by_context(Api::ModuleLoad, Some(MODULES), |result| {
            (key(result), result.looked_for_memory().into())
        });
        if result.succeeded() {
            // SAFETY: The driver has accepted the image.
            unsafe { identify(key(result), image, driver.current_context().0) };
        }
        result
    }

    /// A library is a module that belongs to no context.
    pub unsafe fn load_library(self, out: *mut usize, image: Image) -> CUresult {
        // SAFETY: Passed on from the caller.
        let key = |result| HandleKind::Module.key(unsafe { written(result, out) });
        let result = self.acquire(Footprint::Changes, |_, result| {
            result.succeeded().then(|| raw(Api::ModuleLoad, key(result), 1, MODULES, Stream::NONE))
        });
        if result.succeeded() {
            // SAFETY: The driver has accepted the image.
            unsafe { identify(key(result), image, Address(0)) };
        }
        result
    }

    #[inline(always)]
    pub(super) fn count_launch(self, kernel: CUfunction) -> CUresult {
        match lifecycle::running().filter(|session| session.watch().kernels.is_new(kernel.0)) {
            Some(session) => self.launch_new_kernel(session.watch()),
            None => self.work(WorkKind::Launch),
        }
    }

    /// No sample is taken between counting the kernel and its taking memory.
    #[cold]
    fn launch_new_kernel(self, watch: &Watch) -> CUresult {
        let _changing = watch.changing();
        watch.kernels.count_one();
        self.work(WorkKind::Launch)
    }
}

/// # Safety
///
/// The driver must have just accepted the image.
unsafe fn identify(module: Address, image: Image, context: Address) {
    aside(|session| {
        // SAFETY: Passed on from the caller.
        let fingerprint = unsafe { image.fingerprint(context) };
        session.intake().note(|| Note::CodeLoaded { module, fingerprint })
    });
}
