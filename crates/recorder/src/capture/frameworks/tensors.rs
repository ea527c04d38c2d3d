//! Passes a framework's tensors to the session. The collector finds each one's slab, and from that its device.

use vramtrace_format::{Address, Bytes, Call, CallResult, DeviceIndex, Framework, Place, StackId, Stream};

use crate::capture::caller::stamp;
use crate::capture::entered::Entered;
use crate::labels::tags;
use crate::session::{RawCall, Session};
use crate::stack::Registers;
use crate::{hook_status, os};

#[derive(Clone, Copy)]
pub struct Tensor {
    pub address: Address,
    pub requested: Bytes,
    /// With its rounding.
    pub block: Bytes,
    pub stream: Stream,
}

impl Tensor {
    #[inline]
    pub(super) fn raw(self, framework: Framework) -> RawCall {
        let (address, size, stream) = (self.address.toggle_tensor_mark(), self.requested, self.stream);
        let call = Call { api: framework.api(), address, size, stream, ..Call::default() };
        RawCall { call, related: Address(self.block.0), ..RawCall::default() }
    }
}

#[inline]
pub fn allocated(framework: Framework, tensor: Tensor, registers: &Registers) {
    allocated_with(framework, tensor, registers, |_, _| {});
}

/// `adjust` may add to the call's stack or tags.
#[inline]
pub fn allocated_with(
    framework: Framework,
    tensor: Tensor,
    registers: &Registers,
    adjust: impl FnOnce(&Session, &mut Call),
) {
    let mut raw = tensor.raw(framework);
    if_followed(framework, |session| {
        stamp(session, &mut raw.call, registers);
        adjust(session, &mut raw.call);
        session.allocation(raw, None);
    });
}

/// To be called before the framework can hand the address out again.
#[inline]
pub fn freed(framework: Framework, address: Address, registers: &Registers) {
    freed_with(framework, Call { address, ..Call::default() }, registers);
}

/// `call` may have the device and the size, which matter for a tensor from before the recording.
#[inline]
pub fn freed_with(framework: Framework, call: Call, registers: &Registers) {
    let mut call = Call { api: framework.api(), address: call.address.toggle_tensor_mark(), ..call };
    if_followed(framework, |session| {
        stamp(session, &mut call, registers);
        session.freed_at_once(call);
    });
}

/// Says on which GPU a request was refused.
#[derive(Clone, Copy)]
pub enum Whereabouts {
    Device(DeviceIndex),
    /// That of an earlier block of the same allocator. Failing that, the one on which the driver last refused.
    Beside(Address),
}

pub fn refused(framework: Framework, on: Whereabouts, requested: Bytes, registers: &Registers) {
    let mut raw = refusal(framework, on, requested);
    if_followed(framework, |session| {
        stamp(session, &mut raw.call, registers);
        session.allocation(raw, None);
    });
}

pub(super) fn refusal(framework: Framework, on: Whereabouts, size: Bytes) -> RawCall {
    let call = Call { api: framework.api(), size, result: CallResult::OUT_OF_MEMORY, ..Call::default() };
    match on {
        Whereabouts::Device(index) => {
            RawCall { call, context_place: Place::Device(index), ..RawCall::default() }
        }
        Whereabouts::Beside(related) => RawCall { call, related, ..RawCall::default() },
    }
}

/// The stack with one more frame, which is only a name.
pub(super) fn named(session: &Session, stack: StackId, name: &str) -> StackId {
    os::lock(&session.stacks().table).with_tensor_name(stack, tags::bounded(name), session.new_definitions())
}

/// A tensor lies in a slab, so by now the driver's hooks have begun the session if there is to be one.
#[inline]
pub(super) fn if_followed<T>(framework: Framework, work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    hook_status::is_followed(framework).then(Entered::if_running)??.run(work)
}
