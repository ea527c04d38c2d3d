//! For an adapter crate, which follows a Rust framework from inside the program.

use vramtrace_format::{Address, Bytes, Call, DeviceIndex, Framework, HookProblem, StackId};

pub use super::tensors::Tensor;
use super::tensors::{self, Whereabouts, if_followed};
use crate::capture::caller::stamp;
use crate::capture::entered::Entered;
use crate::session::{RawCall, SessionId};
use crate::stack::Registers;
use crate::{hook_status, lifecycle};

/// Who asked for a tensor, which the framework may allocate later and on another thread.
#[derive(Clone, Copy)]
pub struct Origin {
    call: Call,
    /// The stack's ID means nothing in a later one.
    session: SessionId,
}

impl Origin {
    /// The stack begins at the function that calls this one. `None` if nothing is being recorded.
    #[inline(never)]
    pub fn here() -> Option<Self> {
        let (registers, mut call) = (Registers::here(), Call::default());
        Entered::new()?.run(|session| {
            stamp(session, &mut call, &registers);
            Self { call, session: session.id() }
        })
    }

    /// The same, with `remark` shown below the line.
    pub fn with_remark(mut self, remark: &str) -> Self {
        if let Some(session) = lifecycle::running().filter(|session| session.id() == self.session) {
            self.call.stack = tensors::named(&session, self.call.stack, remark);
        }
        self
    }
}

/// Says that from now on every tensor of the framework is reported.
pub fn follow(framework: Framework) {
    hook_status::follow(framework);
}

pub fn is_followed(framework: Framework) -> bool {
    hook_status::is_followed(framework)
}

pub fn stand_down(framework: Framework, problem: HookProblem) {
    hook_status::stand_down(framework, problem);
}

/// Has `catch_up` called just before the recording ends, for the tensors that are still to be reported.
pub fn before_finish(catch_up: fn()) {
    lifecycle::before_finish(catch_up);
}

pub fn allocated(framework: Framework, tensor: Tensor, origin: Option<Origin>) {
    record(framework, tensor.raw(framework), origin);
}

pub fn refused(framework: Framework, device: DeviceIndex, requested: Bytes, origin: Option<Origin>) {
    record(framework, tensors::refusal(framework, Whereabouts::Device(device), requested), origin);
}

fn record(framework: Framework, mut raw: RawCall, origin: Option<Origin>) {
    if_followed(framework, |session| {
        let origin = origin.filter(|origin| origin.session == session.id());
        // It gets no step, because it is allocated and freed some time after the program says so.
        let Call { thread, stack, tags, .. } = origin.map(|origin| origin.call).unwrap_or_default();
        raw.call = Call { time: session.intake().now(), thread, stack, tags, ..raw.call };
        session.allocation(raw, None);
    });
}

/// For a free that was noticed afterwards. Its stack says so, because a block that ends with no stack at all
/// counts as never freed.
pub fn freed(framework: Framework, address: Address) {
    let call = Call { api: framework.api(), address: address.toggle_tensor_mark(), ..Call::default() };
    if_followed(framework, |session| {
        let stack = tensors::named(session, StackId::UNKNOWN, "an unknown line");
        session.freed_at_once(Call { time: session.intake().now(), stack, ..call });
    });
}
