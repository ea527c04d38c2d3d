//! What the program asks the recorder.

use std::io;
use std::path::Path;

use vramtrace_format::{Framework, Source, StepId};
use vramtrace_tally::Tally;

use super::start::is_on;
use crate::answers::{LiveFigures, NoFigures, Reach};
use crate::driver::coverage;
use crate::hook_status;
use crate::os::Held;
use crate::session::Session;
use crate::{lifecycle, os};

fn session() -> Result<Held<Session>, NoFigures> {
    if is_on() { lifecycle::session().ok_or(NoFigures::Stopped) } else { Err(NoFigures::Off) }
}

/// The session, if it has seen every call.
fn exact_session() -> Result<Held<Session>, NoFigures> {
    match session()? {
        session if session.started_late() => Err(NoFigures::StartedLate),
        _ if coverage::unhooked_functions().next().is_some() => Err(NoFigures::MissesCalls),
        session => Ok(session),
    }
}

fn if_exact(tally: &Tally) -> Result<&Tally, NoFigures> {
    if tally.over_budget().unfollowed_blocks == 0 { Ok(tally) } else { Err(NoFigures::OverMemoryBudget) }
}

pub fn has_joined() -> bool {
    lifecycle::latest().is_some_and(|session| session.is_joined())
}

pub fn is_simulated() -> bool {
    coverage::source() == Source::Simulator
}

/// False if the framework's tensors are not recorded, or no longer.
pub fn follows(framework: Framework) -> bool {
    hook_status::is_followed(framework)
}

/// Waits for a fresh sample of each device, then runs `read`, which must be brief.
pub fn live_figures<T>(read: impl FnOnce(&LiveFigures<'_>) -> T) -> Result<T, NoFigures> {
    let session = exact_session()?;
    session.demand_sample();
    session.query(|observer, tally| {
        let devices = session.watch().devices().map(|device| &device.description).collect();
        let peaks_since_reset = observer.peaks_since_reset();
        if_exact(tally).map(|tally| read(&LiveFigures { tally, devices, peaks_since_reset }))
    })?
}

/// As [`live_figures`], but without waiting for a sample.
pub fn read_tally<T>(read: impl FnOnce(&Tally) -> T) -> Result<T, NoFigures> {
    exact_session()?.query(|_, tally| if_exact(tally).map(read))?
}

pub fn reset_peak() {
    // The next attempt to read the peak reports the same error.
    let _ = session().and_then(|session| session.query(|observer, tally| observer.reset_peaks(tally)));
}

/// The bytes of a finished recording with every figure so far, and no events.
pub fn state() -> Result<Vec<u8>, NoFigures> {
    let session = session()?;
    session.demand_sample();
    session.state().map_err(|_| NoFigures::Busy)
}

/// The inner result is that of writing the file.
pub fn snapshot(path: &Path) -> Result<io::Result<()>, NoFigures> {
    Ok(session()?.write_snapshot(path))
}

/// A measurement under way.
pub struct Probe {
    session: Held<Session>,
    step: StepId,
}

impl Probe {
    pub fn begin(step: StepId, reach: Reach) -> Result<Self, NoFigures> {
        let session = exact_session()?;
        session.query(|observer, _| observer.add_probe(step, (reach == Reach::Scope).then(os::thread_id)))?;
        Ok(Self { session, step })
    }

    /// A tally of just the measured blocks, with all devices counted as device 0.
    pub fn finish(self) -> Result<Tally, NoFigures> {
        read_tally(|_| ())?;
        self.session.query(|observer, _| observer.take_probe(self.step))?.ok_or(NoFigures::Stopped)
    }
}

/// Removes the probe if it is still there, as when the measured closure panics.
impl Drop for Probe {
    fn drop(&mut self) {
        let _ = self.session.query(|observer, _| observer.take_probe(self.step));
    }
}
