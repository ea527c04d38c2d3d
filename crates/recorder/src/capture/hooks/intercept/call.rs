//! What all hooked calls have in common: when they take their place in the order of events.

use vramtrace_format::{Address, Api, Bytes, Call, Place, Stream};

use super::devices;
use crate::capture::caller::stamp;
use crate::capture::entered::Entered;
use crate::capture::frameworks::{self, Discovery};
use crate::driver::abi::{CUdeviceptr, CUresult};
use crate::driver::{Driver, forget_handles};
use crate::session::{RawCall, Session};
use crate::stack::Registers;

pub struct Intercepted<'a, Real> {
    pub driver: &'static Driver,
    pub registers: &'a Registers,
    /// What the function takes the null stream for.
    pub null_stream: Stream,
    pub real: Real,
}

/// Whether a call changes the process's memory on a card, so that a sample taken during the call is
/// unreliable. Calls on a pool do not count, because the sampler reads the pools itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Footprint {
    Changes,
    Stays,
}

pub fn raw(api: Api, address: Address, size: usize, place: Place, stream: Stream) -> RawCall {
    RawCall {
        call: Call { api, address, size: Bytes(size as u64), place, stream, ..Call::default() },
        ..RawCall::default()
    }
}

/// What a successful call wrote through `out`, or else zero.
pub unsafe fn written<T: Copy + Default>(result: CUresult, out: *const T) -> T {
    // SAFETY: After a success the driver has written `out`.
    if result.succeeded() { unsafe { out.as_ref() }.copied().unwrap_or_default() } else { T::default() }
}

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// For a call that makes something. It takes its place in the order after the real call.
    #[inline]
    pub(super) fn acquire(
        self,
        footprint: Footprint,
        describe: impl FnOnce(&'static Session, CUresult) -> Option<RawCall>,
    ) -> CUresult {
        let Some(entered) = Entered::new() else { return (self.real)() };
        let changing = (footprint == Footprint::Changes).then(|| entered.session().watch().changing());
        let began = entered.session().intake().ring.moment();
        let result = (self.real)();
        entered.run(|session| {
            let Some(mut raw) = describe(session, result) else { return };
            (raw.call.result, raw.far_end) = (result.into(), began);
            devices::watch(session, raw.call.place, self.driver);
            devices::watch(session, raw.context_place, self.driver);
            if stamp(session, &mut raw.call, self.registers) && frameworks::discover() == Discovery::Python {
                stamp(session, &mut raw.call, self.registers);
            }
            session.allocation(raw, changing);
        });
        result
    }

    /// For a call that ends something. It takes its place in the order before the real call: from
    /// then on, another thread can be handed the same address.
    #[inline]
    pub(super) fn release(self, footprint: Footprint, raw: RawCall) -> CUresult {
        self.release_if(footprint, raw, |result| result)
    }

    /// `outcome` turns the call's result into the one to record.
    #[inline]
    pub(super) fn release_if(
        self,
        footprint: Footprint,
        mut raw: RawCall,
        outcome: impl FnOnce(CUresult) -> CUresult,
    ) -> CUresult {
        // A block's free is the only release that can end no context or stream.
        if !matches!(raw.call.api, Api::MemFree | Api::MemFreeAsync) {
            forget_handles();
        }
        let Some(entered) = Entered::for_release() else { return (self.real)() };
        let _changing = (footprint == Footprint::Changes).then(|| entered.session().watch().changing());
        let pending = entered.run(|session| {
            if session.may_free_an_earlier_block(&raw.call) {
                let size = self.driver.size_of_block(CUdeviceptr(raw.call.address.0)).unwrap_or(0);
                (raw.call.place, raw.call.size) =
                    (self.driver.pointer_place(raw.call.address), Bytes(size as u64));
            }
            stamp(session, &mut raw.call, self.registers);
            session.intake().begin_free(raw)
        });
        let result = (self.real)();
        if let Some(pending) = pending.flatten() {
            entered.run(|session| session.intake().end_free(pending, outcome(result).into()));
        }
        result
    }
}

/// Runs `work` beside a hooked call, if the call is being recorded.
pub fn aside<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    Entered::new()?.run(work)
}
