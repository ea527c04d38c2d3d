//! Gives a backward pass the stack of the thread that asked for it.
//!
//! libtorch runs the pass on a thread of its own, which has no frame of the user's and may serve several
//! passes in turn. Each pass has one `GraphTask`, whose address both threads get as an argument.

use super::entry_probe::{Entry, entry_probe};
use super::patch::Real;
use crate::capture::caller;
use crate::capture::entered::Entered;
use crate::stack::Work;

/// The names go as far as the first argument, which is all that is read.
const BEGIN_PASS: &str =
    "_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptrINS0_9GraphTaskEE";
const RUN_NODE: &str = "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEE";

static REAL_BEGIN_PASS: Real<usize> = Real::new();
static REAL_RUN_NODE: Real<usize> = Real::new();

/// If this fails, the tensors of a backward pass are charged to its operations.
pub fn install() {
    // SAFETY: A probe fits any function without floating-point arguments.
    let _ = unsafe {
        REAL_BEGIN_PASS
            .interpose("libtorch_cpu", BEGIN_PASS, entry_probe!(begin_pass))
            .and_then(|()| REAL_RUN_NODE.interpose("libtorch_cpu", RUN_NODE, entry_probe!(run_node)))
    };
}

extern "C" fn begin_pass(entry: &Entry) -> usize {
    let [_result, _this, task, ..] = entry.arguments;
    // SAFETY: A `shared_ptr` starts with its pointer, and the real function was set before the probe.
    let (work, real) = unsafe { (Work(*(task as *const usize)), REAL_BEGIN_PASS.get()) };
    Entered::if_running()
        .map(|entered| entered.run(|session| caller::lend(session, work, &entry.registers())));
    real
}

extern "C" fn run_node(entry: &Entry) -> usize {
    let [_this, task, ..] = entry.arguments;
    // SAFETY: As in `begin_pass`.
    let (work, real) = unsafe { (Work(*(task as *const usize)), REAL_RUN_NODE.get()) };
    Entered::if_running().map(|entered| entered.run(|session| caller::work_on(session, work)));
    real
}
