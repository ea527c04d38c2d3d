//! Begins and ends a recording at the program's request.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use vramtrace_store::write::Output;

use crate::answers::StartFailure;
use crate::capture::frameworks;
use crate::capture::hooks::{self, InstallError, dispatch};
use crate::os::say;
use crate::session::{Origin, Plan, Start};
use crate::settings::{BadSetting, DEFAULT_MAX_SIZE, Settings};
use crate::{handover, joining, lifecycle};

static IS_ON: AtomicBool = AtomicBool::new(false);
static OWNED: AtomicBool = AtomicBool::new(false);
/// The recorder of `vramtrace record` has stood down, so this one records in its place until the
/// process exits.
static STANDS_IN_FOR_LAUNCHER: AtomicBool = AtomicBool::new(false);
/// The driver's symbols were hooked before CUDA was used, so every call comes to the hooks.
static WAS_FIRST: AtomicBool = AtomicBool::new(false);

/// The right to record. There is at most one, and dropping it ends the recording.
pub struct Owner {
    has_joined: bool,
}

impl Owner {
    pub fn is_recording(&self) -> bool {
        lifecycle::is_recording()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !STANDS_IN_FOR_LAUNCHER.load(Ordering::Acquire) {
            IS_ON.store(false, Ordering::Relaxed);
            if self.has_joined {
                joining::end();
            } else {
                lifecycle::finish();
            }
        }
        OWNED.store(false, Ordering::Release);
    }
}

/// Whether the program has started a recording. While it has not, this branch is all that a tag, step or
/// mark costs.
#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// `None` if recording is not possible, after saying why on standard error.
pub fn start(mut settings: Settings) -> Result<Option<Owner>, StartFailure> {
    if OWNED.swap(true, Ordering::Acquire) {
        return Err(StartFailure::AlreadyRecording);
    }
    let mut owner = Owner { has_joined: false };
    if STANDS_IN_FOR_LAUNCHER.load(Ordering::Acquire) {
        return Ok(Some(owner));
    }
    let launchers_file = std::env::var_os(handover::OUTPUT_VARIABLE).map(PathBuf::from);
    if !settings.triggers.is_empty() && settings.output.is_none() && launchers_file.is_none() {
        let problem =
            "automatic snapshots are written beside the output file, but no output is set".to_owned();
        return Err(StartFailure::BadSetting(BadSetting { setting: "snapshot_on", problem }));
    }
    let wanted_file = settings.output.as_ref().map_or(String::new(), |path| format!(" to {path:?}"));
    let decline = |reason: &dyn std::fmt::Display| {
        say(format_args!("not recording{wanted_file}: {reason}"));
        Ok(None)
    };
    let take_over = || {
        let took_over = std::env::var_os(handover::OUTPUT_VARIABLE).is_some() && handover::take_over();
        STANDS_IN_FOR_LAUNCHER.store(took_over, Ordering::Release);
        took_over
    };
    // Without the dispatch slots, a late start still sees the functions that the program has yet to look up.
    let joinable = dispatch::is_cuda_in_use()
        .then(|| if WAS_FIRST.load(Ordering::Acquire) { Ok(()) } else { dispatch::hook() });
    owner.has_joined = matches!(joinable, Some(Ok(())));
    let installed = (!owner.has_joined).then(|| hooks::install_in_running_process(take_over)).transpose();
    let started_late = match (installed, &launchers_file) {
        (Ok(installed), _) => installed.is_some_and(|installed| installed.cuda_was_in_use),
        (Err(InstallError::Taken), Some(file)) => {
            return decline(&format_args!(
                "`vramtrace record` is already recording this process to {file:?}. \
                 To get tags and live figures too, call `vramtrace::start` before the first use of CUDA"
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
            Err((path, cause)) => return Err(StartFailure::CannotCreate { path, cause }),
        };
        let file;
        (settings.output, file) = created.unzip();
        Origin::Program { pid: std::process::id(), file: Mutex::new(file) }
    };
    if owner.has_joined {
        if !joining::begin(settings, origin) {
            return Ok(None);
        }
    } else {
        if started_late {
            let why =
                joinable.and_then(Result::err).map_or(String::new(), |refusal| format!(", and {refusal}"));
            say(format_args!(
                "CUDA was in use before this `vramtrace::start`{why}. So the recording will be incomplete. Call `start` before any use of CUDA"
            ));
        }
        WAS_FIRST.fetch_or(!started_late, Ordering::AcqRel);
        lifecycle::arm(Plan { settings, start: Start::unhooked(started_late), origin });
        frameworks::discover();
    }
    IS_ON.store(true, Ordering::Relaxed);
    Ok(Some(owner))
}
