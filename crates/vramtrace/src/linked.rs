//! Starts the recorder from inside a program that links it.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::driver::{self, InstallError};
use crate::session::{Plan, lifecycle, output};
use crate::{StartError, launch, os};

static OWNED: AtomicBool = AtomicBool::new(false);

/// The right to record, which one value holds at a time.
pub struct Owner(());

impl Owner {
    pub fn is_recording(&self) -> bool {
        lifecycle::is_recording()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        lifecycle::finish();
        OWNED.store(false, Ordering::Release);
    }
}

pub fn start(path: &Path) -> Result<Option<Owner>, StartError> {
    if OWNED.swap(true, Ordering::Acquire) {
        return Err(StartError::AlreadyRecording);
    }
    let owner = Owner(());
    let decline = |reason: &dyn std::fmt::Display| {
        os::say(format_args!("not recording to {path:?}: {reason}"));
        Ok(None)
    };
    let started_late = match driver::install_in_running_process() {
        Ok(installed) => installed.cuda_was_in_use,
        Err(error @ InstallError::Taken) => {
            return match std::env::var_os(launch::OUTPUT_VARIABLE) {
                Some(file) => {
                    decline(&format_args!("`vramtrace record` is recording this process to {file:?}"))
                }
                None => decline(&error),
            };
        }
        Err(error) => return decline(&error),
    };
    let plan = match create(path, started_late) {
        Ok(plan) => plan,
        Err(cause) if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            return decline(&cause);
        }
        Err(cause) => return Err(StartError::CannotCreate { path: path.to_owned(), cause }),
    };
    if started_late {
        os::say(
            "CUDA was in use before `vramtrace::start`, so the recording will be incomplete: call it first",
        );
    }
    lifecycle::arm(plan);
    Ok(Some(owner))
}

fn create(path: &Path, started_late: bool) -> io::Result<Plan> {
    let path = output::follow_links(&std::path::absolute(path)?);
    output::set_aside(&path)?;
    let file = output::Output::claim(&path)?;
    Ok(Plan::linked(path, file, started_late))
}
