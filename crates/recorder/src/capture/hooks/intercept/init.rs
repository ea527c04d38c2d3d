//! `cuInit`.

use vramtrace_format::{Api, Call};

use super::call::{Intercepted, aside};
use crate::capture::caller::stamp;
use crate::capture::frameworks;
use crate::driver::abi::CUresult;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// A successful call begins no recording: launch scripts often only check that there is a GPU.
    pub fn init(self) -> CUresult {
        frameworks::discover();
        let result = (self.real)();
        if !result.succeeded() {
            aside(|session| {
                let mut call = Call { api: Api::Init, result: result.into(), ..Call::default() };
                stamp(session, &mut call, self.registers);
                session.init_failure(call);
            });
        }
        result
    }
}
