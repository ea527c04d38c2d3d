//! The recorder, as the public API uses it from inside a program that links it.

mod figures;
mod lines;
mod reports;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use vramtrace_store::write::Output;

#[cfg(feature = "cudarc")]
pub use figures::holders_unless;
pub use figures::{Probe, origin, reset_peak, snapshot, stats};
pub use lines::name_holders;
pub use reports::{estimate, mark, step_began, step_ended, sub_allocation};

pub use crate::os::say;

use crate::driver::{self, InstallError};
use crate::session::{Origin, Plan, lifecycle};
use crate::settings::{DEFAULT_MAX_SIZE, Settings};
use crate::{StartError, launch, os, recording};

static OWNED: AtomicBool = AtomicBool::new(false);
/// The launcher's recorder has stood down, so this one records for as long as that would have.
static STANDS_IN_FOR_LAUNCHER: AtomicBool = AtomicBool::new(false);

/// The right to record, which one value holds at a time.
pub struct Owner(());

impl Owner {
    pub fn is_recording(&self) -> bool {
        lifecycle::is_recording()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !STANDS_IN_FOR_LAUNCHER.load(Ordering::Acquire) {
            recording::switch(false);
            lifecycle::finish();
        }
        OWNED.store(false, Ordering::Release);
    }
}

/// To be held around any lock that a forked child would need too.
pub fn hold_forks() -> impl Sized {
    os::ForkBlocker::new()
}

pub fn start(mut settings: Settings) -> Result<Option<Owner>, StartError> {
    if OWNED.swap(true, Ordering::Acquire) {
        return Err(StartError::AlreadyRecording);
    }
    let owner = Owner(());
    if STANDS_IN_FOR_LAUNCHER.load(Ordering::Acquire) {
        return Ok(Some(owner));
    }
    let launchers_file = std::env::var_os(launch::OUTPUT_VARIABLE).map(PathBuf::from);
    if !settings.triggers.is_empty() && settings.output.is_none() && launchers_file.is_none() {
        let problem = "automatic snapshots go beside the output, and there is none".to_owned();
        return Err(StartError::BadSetting { setting: "snapshot_on", problem });
    }
    let wanted_file = settings.output.as_ref().map_or(String::new(), |path| format!(" to {path:?}"));
    let decline = |reason: &dyn std::fmt::Display| {
        say(format_args!("not recording{wanted_file}: {reason}"));
        Ok(None)
    };
    let take_over = || {
        let took_over = std::env::var_os(launch::OUTPUT_VARIABLE).is_some() && launch::take_over();
        STANDS_IN_FOR_LAUNCHER.store(took_over, Ordering::Release);
        took_over
    };
    let started_late = match (driver::install_in_running_process(take_over), &launchers_file) {
        (Ok(installed), _) => installed.cuda_was_in_use,
        (Err(InstallError::Taken), Some(file)) => {
            return decline(&format_args!(
                "`vramtrace record` has been recording this process to {file:?} since before this call. \
                 For tags and live figures there, start before the first use of CUDA"
            ));
        }
        (Err(error), _) => return decline(&error),
    };
    let origin = if STANDS_IN_FOR_LAUNCHER.load(Ordering::Acquire) {
        settings.output = launchers_file;
        Origin::Launcher
    } else {
        settings.max_size =
            if settings.has_chosen_max_size { settings.max_size } else { Some(DEFAULT_MAX_SIZE) };
        let created = match settings
            .output
            .take()
            .map(|path| Output::begin(&path).map_err(|cause| (path, cause)))
            .transpose()
        {
            Ok(created) => created,
            Err((_, cause)) if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                return decline(&cause);
            }
            Err((path, cause)) => return Err(StartError::CannotCreate { path, cause }),
        };
        let file;
        (settings.output, file) = created.unzip();
        Origin::Program { pid: std::process::id(), file: Mutex::new(file) }
    };
    if started_late {
        say(
            "CUDA was in use before this `vramtrace::start`, so the recording will be incomplete: call it first, and once",
        );
    }
    lifecycle::arm(Plan { settings, started_late, origin });
    recording::switch(true);
    Ok(Some(owner))
}
