//! The recorder as `vramtrace attach` runs it, on a thread that `attach` has had the process start.

use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::capture::hooks::dispatch;
use crate::session::Origin;
use crate::settings::{BadSetting, Settings};
use crate::spool::{Kind, Spool};
use crate::{handover, joining, lifecycle, os, reentry};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long it takes to notice that an earlier `attach` was killed, and then to end its recording.
const MAX_NOTICE_WAIT: Duration = Duration::from_millis(1500);
const MAX_ENDING_WAIT: Duration = Duration::from_secs(12);
/// For a call of the program's that began before the detach. Nobody waits for this thread by then.
const MAX_STRAGGLER_WAIT: Duration = Duration::from_secs(10);

/// The ID of the process that is attached to, which a forked child does not have, and `ENDING`. Or zero.
static ATTACHED: AtomicU64 = AtomicU64::new(0);
const ENDING: u64 = 1 << 32;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("another `vramtrace attach` is recording it. Read that one's file, or end it first")]
    Attached,
    #[error("it runs under `vramtrace record`, which records it to {0:?}")]
    Launched(std::path::PathBuf),
    #[error(transparent)]
    Driver(#[from] dispatch::Refusal),
    #[error(transparent)]
    BadSetting(#[from] BadSetting),
    #[error("the request cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it has too little host memory left")]
    NoMemory,
}

/// Records for as long as `attach` wants it. `spool` is at its end.
pub fn serve(spool: File) {
    os::as_own_thread(c"vramtrace-guest", || {
        reentry::enter_for_good();
        let spool = Arc::new(Spool::new(spool));
        let outcome = claim().and_then(|_claim| record(&spool));
        if let Err(refusal) = &outcome {
            // If this fails, there is nobody to tell.
            let _ = spool.write(Kind::Refusal, refusal.to_string().as_bytes());
        }
        spool.close();
        if outcome.is_ok() {
            lifecycle::free_left_sessions(MAX_STRAGGLER_WAIT);
        }
    });
}

/// The right to record, of which there is one.
struct Claim;

fn claim() -> Result<Claim, Refusal> {
    let pid = u64::from(std::process::id());
    let take = || {
        ATTACHED
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, |held| (held & !ENDING != pid).then_some(pid))
    };
    let is_taken = os::poll_until(MAX_NOTICE_WAIT, || take().is_ok())
        || ATTACHED.load(Ordering::Acquire) != pid && os::poll_until(MAX_ENDING_WAIT, || take().is_ok());
    if is_taken { Ok(Claim) } else { Err(Refusal::Attached) }
}

impl Drop for Claim {
    fn drop(&mut self) {
        os::divert_messages(false);
        ATTACHED.store(0, Ordering::Release);
    }
}

fn record(spool: &Arc<Spool>) -> Result<(), Refusal> {
    if let Some(path) = handover::plan(false).and_then(|plan| plan.settings.output) {
        return Err(Refusal::Launched(path));
    }
    let (request, mut settings) = (spool.request()?, Settings::default());
    let variable = |name: &str| {
        request.lines().find_map(|line| Some(OsString::from(line.strip_prefix(name)?.strip_prefix('=')?)))
    };
    settings.apply_variables(variable)?;
    if !spool.is_wanted() {
        return Ok(());
    }
    os::divert_messages(true);
    // No call is to begin a session of its own accord.
    lifecycle::stand_down();
    dispatch::hook()?;
    if !joining::begin(settings, Origin::Attached(spool.clone())) {
        return Err(Refusal::NoMemory);
    }
    let pass_on_messages = || {
        let lines = os::take_messages();
        lines.is_empty() || spool.write(Kind::Messages, &lines).is_ok()
    };
    let has_begun = spool.write(Kind::Began, &[]).is_ok();
    while has_begun && pass_on_messages() && spool.is_wanted() && lifecycle::is_recording() {
        std::thread::sleep(POLL_INTERVAL);
    }
    ATTACHED.fetch_or(ENDING, Ordering::AcqRel);
    joining::end();
    pass_on_messages();
    Ok(())
}
