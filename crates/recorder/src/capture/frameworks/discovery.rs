//! Looks for frameworks among the libraries that were loaded since the last look.

use std::sync::Mutex;

use vramtrace_format::Framework;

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
    let found_python = lifecycle::is_recording() && os::contain_panic(look).unwrap_or(false);
    if found_python { Discovery::Python } else { Discovery::NoChangeToStacks }
}

fn look() -> bool {
    let _undisturbed = os::Undisturbed::new();
    let (mut settled_at, loads) = (os::lock(&SETTLED_AT), os::load_count());
    if settled_at.replace(loads) == Some(loads) {
        return false;
    }
    for (framework, install) in HOOKS {
        if hook_status::of(*framework).is_some_and(|hook| hook.problem.is_some()) {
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
