//! The handle of a running recording.

use std::fmt;

use vramtrace_recorder::StartFailure;
use vramtrace_recorder::linked::{self, Owner};
use vramtrace_recorder::settings::Settings;

/// A running recording. Dropping it completes the file, with a bounded wait.
#[must_use = "the recording ends when this is dropped: bind it, as in `let _recording = …`"]
pub struct Recording {
    /// The parts are dropped in this order, so `tracing` hears of the end after it has happened.
    active: Option<(Owner, TracingNotifier)>,
}

impl Recording {
    /// Whether calls are being recorded. If not, either recording was switched off, or the reason has
    /// been printed on standard error.
    pub fn is_active(&self) -> bool {
        self.active.as_ref().is_some_and(|(owner, _)| owner.is_recording())
    }

    pub(crate) fn begin(mut settings: Settings) -> Result<Self, StartFailure> {
        settings.apply_environment().map_err(StartFailure::BadSetting)?;
        let owner = if settings.enabled { linked::start(settings)? } else { None };
        Ok(Self { active: owner.map(|owner| (owner, TracingNotifier::new())) })
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recording").field("active", &self.is_active()).finish()
    }
}

/// `tracing` caches which spans a layer wants, so it has to be told when recording starts and ends.
struct TracingNotifier;

impl TracingNotifier {
    fn new() -> Self {
        Self::notify();
        Self
    }

    fn notify() {
        #[cfg(feature = "tracing")]
        tracing_core::callsite::rebuild_interest_cache();
    }
}

impl Drop for TracingNotifier {
    fn drop(&mut self) {
        Self::notify();
    }
}
