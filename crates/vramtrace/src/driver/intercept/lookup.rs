//! `cuInit` and `cuGetProcAddress`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering;

use vramtrace_format::{Api, Call};

use super::{Intercepted, aside};
use crate::driver::DRIVERS;
use crate::driver::abi::CUresult;
use crate::driver::functions::Function;

/// Lookups for older versions get functions with 32-bit sizes, which no 64-bit program uses.
const FIRST_64_BIT_VERSION: c_int = 3020;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// A success begins no recording: launch scripts often only check that there is a GPU.
    pub fn init(self) -> CUresult {
        let result = (self.real)();
        if !result.succeeded() {
            aside(|session| {
                let mut call = Call { api: Api::Init, result: result.into(), ..Call::default() };
                session.stamp(&mut call, self.registers);
                session.init_failure(call);
            });
        }
        result
    }

    /// Swaps by address, not by name: the driver has picked the variant, and returns the same
    /// address that it exports.
    pub unsafe fn lookup(self, name: *const c_char, out: *mut *mut c_void, version: c_int) -> CUresult {
        let result = (self.real)();
        if !result.succeeded() || out.is_null() || name.is_null() {
            return result;
        }
        // SAFETY: The driver has just read `name` and written `out`.
        let (name, found) = unsafe { (CStr::from_ptr(name).to_bytes(), &mut *out) };
        let address = *found as usize;
        if let Some(hook) = DRIVERS.hook_for(address) {
            *found = hook as *mut c_void;
        } else if address != 0 && version >= FIRST_64_BIT_VERSION && !DRIVERS.is_hook(address) {
            let is_missed =
                |function: &Function| function.is_essential() && function.base_name().as_bytes() == name;
            if let Some(function) = Function::ALL.into_iter().find(is_missed) {
                DRIVERS.unhooked[function as usize].store(true, Ordering::Relaxed);
            }
        }
        result
    }
}
