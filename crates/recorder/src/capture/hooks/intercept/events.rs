//! Calls that make and end events. Some programs make two for each tensor, so these do as little as they can.

use vramtrace_format::{Api, ObjectKind, Place, Stream};

use super::call::{Footprint, Intercepted, raw, written};
use crate::capture::entered::Entered;
use crate::driver::HandleKind;
use crate::driver::abi::{CUevent, CUresult};
use crate::session::RawCall;

impl<Real: FnOnce() -> CUresult> Intercepted<'_, Real> {
    /// An event takes too little of the card to unsettle a sample.
    pub unsafe fn create_event(self, out: *mut CUevent) -> CUresult {
        let driver = self.driver;
        self.acquire(Footprint::Stays, |_, result| {
            // SAFETY: Passed on from the caller.
            let key = HandleKind::Event.key(unsafe { written(result, out) }.0);
            let (related, context_place) = driver.current_context();
            let event = raw(Api::EventCreate, key, 1, Place::Objects(ObjectKind::Event), Stream::NONE);
            result.looked_for_memory().then_some(RawCall { related, context_place, ..event })
        })
    }

    /// Takes no stack, and does not wait for the result: the call fails only if the event is gone already.
    pub fn destroy_event(self, event: CUevent) -> CUresult {
        let entered = Entered::for_release();
        entered.iter().for_each(|entered| {
            entered.run(|session| {
                let key = HandleKind::Event.key(event.0);
                let mut call = raw(Api::EventDestroy, key, 0, Place::Unknown, Stream::NONE).call;
                call.time = session.intake().now();
                session.freed_at_once(call);
            });
        });
        (self.real)()
    }
}
