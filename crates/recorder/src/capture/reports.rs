//! What the program tells the recorder: steps, marks, estimates and sub-allocations.

use vramtrace_format::{Api, Bytes, Call, CallResult, Note, Place, StepId, SubAllocator, TagEstimate};

use super::caller::stamp;
use super::entered::Entered;
use crate::driver::HandleKind;
use crate::labels::in_force::Labels;
use crate::labels::step_names::StepName;
use crate::stack::Registers;

/// The bits of a block's key that hold its ID. The sub-allocator's own ID is above them.
const ID_BITS: u32 = 54;

pub(super) fn step_began(name: StepName, labels: Labels, parent: StepId) {
    Entered::new().map(|entered| entered.run(|session| session.intake().step_began(name, labels, parent)));
}

pub(super) fn step_ended(step: StepId) {
    Entered::for_release().map(|entered| entered.run(|session| session.intake().step_ended(step)));
}

pub fn mark(name: String) {
    Entered::new().map(|entered| entered.run(|session| session.intake().note(|| Note::Mark { name })));
}

pub fn estimate(estimate: TagEstimate) {
    Entered::new().map(|entered| entered.run(|session| session.intake().note(|| Note::Estimate(estimate))));
}

/// The recorded stack begins at the function that calls this one.
#[inline(never)]
pub fn sub_allocation(owner: &SubAllocator, api: Api, id: u64, size: Bytes, result: CallResult) {
    let registers = Registers::here();
    let Some(entered) = (if api == Api::SubAllocate { Entered::new() } else { Entered::for_release() })
    else {
        return;
    };
    // Page numbers and addresses fit as they are. Larger IDs are hashed into the same range.
    let folded = (id ^ (id >> ID_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15)) % (1 << ID_BITS);
    let address = HandleKind::SubAllocation.key((u64::from(owner.id.0) << ID_BITS | folded) as usize);
    let mut call =
        Call { api, address, size, result, place: Place::SubAllocator(owner.id), ..Call::default() };
    entered.run(|session| {
        stamp(session, &mut call, &registers);
        session.sub_allocation(owner, call);
    });
}
