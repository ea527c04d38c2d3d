//! Turns a hooked call into events. Whatever happens, the driver's function runs exactly once
//! with the program's arguments, and its result goes back unchanged.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering;

use vramtrace_format::{Address, Api, Bytes, Call, Note, Place, Stream};

use super::abi::{CUdeviceptr, CUmemLocation, CUmemoryPool, CUresult};
use super::functions::Function;
use super::{DRIVERS, Driver};
use crate::session::{Entered, Session};
use crate::stack::Registers;

/// Lookups for older versions get functions with 32-bit sizes, which no 64-bit program uses.
const FIRST_64_BIT_VERSION: c_int = 3020;

pub struct Intercepted<'a, Real> {
    pub driver: &'static Driver,
    pub registers: &'a Registers,
    pub real: Real,
}

/// What an allocating call asked for, and where.
struct Request {
    place: Place,
    size: usize,
}

// In the unsafe methods, `out` and the other pointers are the call's own arguments.
impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    pub fn init(self) -> CUresult {
        let registers = self.registers;
        self.then(|session, result| {
            if !result.succeeded() {
                let call = Call { api: Api::Init, result: result.into(), ..session.caller(registers) };
                session.note(Note::InitFailed(call));
            }
        })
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
            let hooked =
                |function: &Function| function.hooks().is_some() && function.base_name().as_bytes() == name;
            if let Some(function) = Function::ALL.into_iter().find(hooked) {
                DRIVERS.unhooked[function as usize].store(true, Ordering::Relaxed);
            }
        }
        result
    }

    pub unsafe fn allocate_in_context(self, api: Api, out: *mut CUdeviceptr, size: usize) -> CUresult {
        let driver = self.driver;
        // SAFETY: Passed on from the caller.
        unsafe {
            self.allocate(api, Stream::None, out, |_, _, _| Request { place: driver.current_device(), size })
        }
    }

    pub unsafe fn allocate_pitched(
        self,
        out: *mut CUdeviceptr,
        pitch: *mut usize,
        width: usize,
        height: usize,
    ) -> CUresult {
        let driver = self.driver;
        // SAFETY: Passed on from the caller. `pitch` is read only after a success.
        unsafe {
            self.allocate(Api::MemAllocPitch, Stream::None, out, |_, result, _| {
                let row = if result.succeeded() && !pitch.is_null() { *pitch } else { width };
                Request { place: driver.current_device(), size: row.saturating_mul(height) }
            })
        }
    }

    pub unsafe fn allocate_on_stream(self, out: *mut CUdeviceptr, size: usize, stream: Stream) -> CUresult {
        let driver = self.driver;
        // SAFETY: Passed on from the caller. The driver dereferences stream handles, so one is
        // asked about only if the driver got as far as looking for memory.
        unsafe {
            self.allocate(Api::MemAllocAsync, stream, out, |_, result, _| {
                let accepted = (result.succeeded() && size > 0) || result == CUresult::OUT_OF_MEMORY;
                let place = match stream {
                    Stream::Handle(handle) if accepted => driver.stream_device(handle),
                    Stream::Handle(_) => Place::Unknown,
                    _ => driver.current_device(),
                };
                Request { place, size }
            })
        }
    }

    pub unsafe fn allocate_from_pool(
        self,
        out: *mut CUdeviceptr,
        size: usize,
        pool: CUmemoryPool,
        stream: Stream,
    ) -> CUresult {
        let driver = self.driver;
        // SAFETY: Passed on from the caller.
        unsafe {
            self.allocate(Api::MemAllocFromPoolAsync, stream, out, |session, _, address| {
                let place = session.pool_place(pool.0).unwrap_or_else(|| driver.pointer_place(address));
                Request { place, size }
            })
        }
    }

    pub unsafe fn allocate_pinned(self, api: Api, out: *mut *mut c_void, size: usize) -> CUresult {
        // SAFETY: Passed on from the caller. A host pointer is as wide as a device pointer.
        unsafe {
            self.allocate(api, Stream::None, out.cast(), |_, _, _| Request { place: Place::PinnedHost, size })
        }
    }

    /// Remembers where a pool is, so that even its failed allocations have a device.
    pub unsafe fn learn_pool(
        self,
        out: *mut CUmemoryPool,
        location: impl FnOnce() -> CUmemLocation,
    ) -> CUresult {
        self.then(|session, result| {
            if result.succeeded() {
                // SAFETY: The driver has just written `out`.
                session.set_pool_place(unsafe { *out }.0, location().place());
            }
        })
    }

    /// The free takes its place in the order before the real call: from then on, another thread
    /// can be handed the same address.
    #[inline]
    pub fn free(self, api: Api, address: u64, stream: Stream) -> CUresult {
        let Some(entered) = Entered::new() else { return (self.real)() };
        let pending = entered.run(|session| {
            session.begin_free(Call {
                api,
                stream,
                address: Address(address),
                ..session.caller(self.registers)
            })
        });
        let result = (self.real)();
        if let Some(pending) = pending.flatten() {
            entered.run(|session| session.end_free(pending, result.into()));
        }
        result
    }

    /// The allocation takes its place in the order after the real call.
    #[inline]
    unsafe fn allocate(
        self,
        api: Api,
        stream: Stream,
        out: *mut CUdeviceptr,
        request: impl FnOnce(&Session, CUresult, Address) -> Request,
    ) -> CUresult {
        let (driver, registers) = (self.driver, self.registers);
        self.then(|session, result| {
            // SAFETY: After a success the driver has written `out`.
            let address = Address(if result.succeeded() && !out.is_null() { unsafe { *out }.0 } else { 0 });
            let Request { place, size } = request(session, result, address);
            if let Place::Device(index) = place {
                session.define_device(index, || driver.describe(index));
            }
            let (size, result) = (Bytes(size as u64), result.into());
            session.allocation(Call {
                api,
                place,
                stream,
                address,
                size,
                result,
                ..session.caller(registers)
            });
        })
    }

    /// Makes the real call, then records it.
    #[inline]
    fn then(self, record: impl FnOnce(&'static Session, CUresult)) -> CUresult {
        let entered = Entered::new();
        let result = (self.real)();
        if let Some(entered) = entered {
            entered.run(|session| record(session, result));
        }
        result
    }
}
