//! Which frameworks the recorder is hooked into, and which hooks have stood down.
//!
//! It is global and atomic: a hook outlives any one session, and a forked child inherits it.

use std::sync::atomic::{AtomicU8, Ordering};

use vramtrace_format::{Framework, Hook, HookProblem};
use vramtrace_text::words;

use crate::os;

const ABSENT: u8 = 0;
const FOLLOWED: u8 = 1;
/// The states after `FOLLOWED`.
const PROBLEMS: [HookProblem; 3] =
    [HookProblem::UnknownVersion, HookProblem::Mismatch, HookProblem::NotInstalled];

static STATES: [AtomicU8; Framework::ALL.len()] = [const { AtomicU8::new(ABSENT) }; _];

#[inline]
pub fn is_followed(framework: Framework) -> bool {
    STATES[framework as usize].load(Ordering::Relaxed) == FOLLOWED
}

/// `None` for a framework that has not been found in the process.
pub fn of(framework: Framework) -> Option<Hook> {
    let state = STATES[framework as usize].load(Ordering::Relaxed);
    let problem = state.checked_sub(FOLLOWED + 1).and_then(|index| PROBLEMS.get(usize::from(index))).copied();
    (state != ABSENT).then_some(Hook { framework, problem })
}

/// Has no effect once the hook has stood down.
pub fn follow(framework: Framework) {
    let _ =
        STATES[framework as usize].compare_exchange(ABSENT, FOLLOWED, Ordering::Relaxed, Ordering::Relaxed);
}

/// For a hook that has been taken out.
pub fn forget(framework: Framework) {
    STATES[framework as usize].store(ABSENT, Ordering::Relaxed);
}

/// Stops recording a framework's tensors for good, and says so once.
#[cold]
pub fn stand_down(framework: Framework, problem: HookProblem) {
    let index = PROBLEMS.iter().position(|known| *known == problem).unwrap_or_default();
    let update = |state| (state <= FOLLOWED).then_some(FOLLOWED + 1 + index as u8);
    if STATES[framework as usize].fetch_update(Ordering::Relaxed, Ordering::Relaxed, update).is_ok() {
        os::say(format_args!(
            "not recording {}'s tensors, because {}. The memory that it takes from the driver is still recorded",
            framework.name(),
            words::hook_problem(problem)
        ));
    }
}
