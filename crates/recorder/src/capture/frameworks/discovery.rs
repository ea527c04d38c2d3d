//! Looks for frameworks among the libraries that were loaded since the last look.

use std::sync::Mutex;

use vramtrace_format::{Framework, HookProblem};

use super::patch::NotHooked;
use super::{ggml, onnxruntime, python};
use crate::os;
use crate::{hook_status, lifecycle};

type Install = fn() -> Result<(), NotHooked>;

/// Each can be called again, and then hooks a library that was unloaded and loaded anew.
const HOOKS: &[(Framework, Install)] = &[
    #[cfg(target_arch = "x86_64")]
    (Framework::PyTorch, super::torch::install),
    (Framework::Ggml, ggml::install),
    (Framework::OnnxRuntime, onnxruntime::install),
];

/// The loader's count of loads, as of the last look that left nothing to do.
static SETTLED_AT: Mutex<Option<u64>> = Mutex::new(None);

#[derive(Clone, Copy, PartialEq)]
pub enum Discovery {
    /// Python was found just now, so a stack that was taken before lacks its frames.
    Python,
    NoChangeToStacks,
}

#[cold]
pub fn discover() -> Discovery {
    let found_python = lifecycle::is_recording() && os::contain_panic(|| look(false)).unwrap_or(false);
    if found_python { Discovery::Python } else { Discovery::NoChangeToStacks }
}

/// For a recording that is about to join a running process. Only PyTorch's hook can begin there: it is told
/// each tensor's device, where the others have to have seen the buffer that the tensor lies in.
pub fn join() {
    os::remember_patches();
    #[cfg(target_arch = "x86_64")]
    super::torch::expect_earlier_blocks();
    let others = Framework::ALL.into_iter().filter(|framework| *framework != Framework::PyTorch);
    others
        .filter(|framework| hook_status::is_followed(*framework))
        .for_each(|framework| hook_status::stand_down(framework, HookProblem::Joined));
    look(true);
}

/// Takes out the hooks that were put in since [`join`].
pub fn leave() {
    let _undisturbed = os::Undisturbed::new();
    let mut settled_at = os::lock(&SETTLED_AT);
    os::undo_patches();
    hook_status::forget(Framework::PyTorch);
    *settled_at = None;
}

fn look(is_joining: bool) -> bool {
    let _undisturbed = os::Undisturbed::new();
    let (mut settled_at, loads) = (os::lock(&SETTLED_AT), os::load_count());
    if !is_joining && (!lifecycle::is_recording() || *settled_at == Some(loads)) {
        return false;
    }
    *settled_at = Some(loads);
    let is_joined = is_joining || lifecycle::latest().is_some_and(|session| session.is_joined());
    for (framework, install) in HOOKS {
        if hook_status::of(*framework).is_some_and(|hook| hook.problem.is_some())
            || is_joined && *framework != Framework::PyTorch
        {
            continue;
        }
        match install() {
            Ok(()) => hook_status::follow(*framework),
            Err(NotHooked::Absent) => {}
            Err(NotHooked::StillLoading) => *settled_at = None,
            Err(NotHooked::Problem(problem)) => hook_status::stand_down(*framework, problem),
        }
    }
    python::install()
}
