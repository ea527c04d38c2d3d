//! Turns a hooked call into a raw record. Whatever happens, the driver's function runs exactly
//! once with the program's arguments, and its result goes back unchanged.
//!
//! In the unsafe methods, `out` and the other pointers are the call's own arguments. They are read
//! only after the driver has accepted them.

mod graphs;
mod lookup;
mod memory;
mod objects;

use vramtrace_format::{Address, Api, Bytes, Call, Place, Stream};

use super::Driver;
use super::abi::CUresult;
use crate::session::{Entered, RawCall, Session};
use crate::stack::Registers;

pub struct Intercepted<'a, Real> {
    pub driver: &'static Driver,
    pub registers: &'a Registers,
    pub real: Real,
}

/// Whether a call changes what the process has on a card in a way that a sample could not see
/// by itself, as it can with a pool.
#[derive(Clone, Copy, PartialEq)]
enum Footprint {
    Changes,
    Stays,
}

fn raw(api: Api, address: Address, size: usize, place: Place, stream: Stream) -> RawCall {
    RawCall {
        call: Call { api, address, size: Bytes(size as u64), place, stream, ..Call::default() },
        ..RawCall::default()
    }
}

/// What a successful call wrote through `out`, or else zero.
unsafe fn written<T: Copy + Default>(result: CUresult, out: *const T) -> T {
    // SAFETY: After a success the driver has written `out`.
    if result.succeeded() { unsafe { out.as_ref() }.copied().unwrap_or_default() } else { T::default() }
}

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// For a call that makes something. It takes its place in the order after the real call.
    #[inline]
    fn acquire(
        self,
        footprint: Footprint,
        describe: impl FnOnce(&'static Session, CUresult) -> Option<RawCall>,
    ) -> CUresult {
        let Some(entered) = Entered::new() else { return (self.real)() };
        let changing = (footprint == Footprint::Changes).then(|| entered.session().watch.changing());
        let result = (self.real)();
        entered.run(|session| {
            let Some(mut raw) = describe(session, result) else { return };
            raw.call.result = result.into();
            session.device(raw.call.place, self.driver);
            session.device(raw.context_place, self.driver);
            session.stamp(&mut raw.call, self.registers);
            session.allocation(raw, changing);
        });
        result
    }

    /// For a call that ends something. It takes its place in the order before the real call: from
    /// then on, another thread can be handed the same address.
    #[inline]
    fn release(self, footprint: Footprint, raw: RawCall) -> CUresult {
        self.release_if(footprint, raw, |result| result)
    }

    /// `outcome` turns the call's result into the one to record.
    #[inline]
    fn release_if(
        self,
        footprint: Footprint,
        mut raw: RawCall,
        outcome: impl FnOnce(CUresult) -> CUresult,
    ) -> CUresult {
        let Some(entered) = Entered::for_release() else { return (self.real)() };
        let _changing = (footprint == Footprint::Changes).then(|| entered.session().watch.changing());
        let pending = entered.run(|session| {
            session.stamp(&mut raw.call, self.registers);
            session.begin_free(raw)
        });
        let result = (self.real)();
        if let Some(pending) = pending.flatten() {
            entered.run(|session| session.end_free(pending, outcome(result).into()));
        }
        result
    }
}

/// Runs `work` beside a hooked call, if the call is being recorded.
fn aside<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    Entered::new()?.run(work)
}
