//! The stages that the collector moves events between, and the ways to wait for them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use vramtrace_format::{Definitions, Process};
use vramtrace_tally::Tally;

use super::definitions::DefinitionLog;
use super::disk::Disk;
use crate::answers::NoFigures;
use crate::os;
use crate::session::intake::{Intake, Position};
use crate::session::interpret::{Drain, Observer, Progress};
use crate::session::plan::Plan;

/// Longer than the collector waits for a stalled disk.
const MAX_QUERY_WAIT: Duration = Duration::from_secs(2);
/// Another thread's call is usually over within microseconds.
const QUERY_SPIN: Duration = Duration::from_micros(200);

pub struct Pipeline {
    pub process: Process,
    pub intake: Intake,
    pub definitions: DefinitionLog,
    pub(super) drain: Mutex<Drain>,
    /// A caller is waiting for an entry to reach the file.
    pub(super) flush_wanted: AtomicBool,
    pub disk: Disk,
}

impl Pipeline {
    pub fn new(plan: &Plan) -> Self {
        let program = std::fs::read_link("/proc/thread-self/exe").ok();
        let process = Process {
            pid: std::process::id(),
            program: program.map(|path| path.to_string_lossy().into_owned()),
            started_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
                as u64,
            recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
            max_size: plan.cap().map(|cap| cap.total),
        };
        Self {
            process,
            intake: Intake::new(),
            definitions: DefinitionLog::new(Definitions {
                started_late: plan.started_late,
                ..Definitions::default()
            }),
            drain: Mutex::default(),
            flush_wanted: AtomicBool::new(false),
            disk: Disk::new(plan.cap().map(|cap| cap.allowance(1))),
        }
    }

    /// Runs `read` on figures that include every call that has returned. `read` holds up the collector,
    /// so it must be brief.
    pub fn query<T>(&self, read: impl FnOnce(&mut Observer, &Tally) -> T) -> Result<T, NoFigures> {
        let (end, asked) = (self.intake.ring.end(), Instant::now());
        loop {
            let mut drain = os::lock(&self.drain);
            match drain.advance(&self.intake, end, 2 * self.events_per_chunk()) {
                Progress::CaughtUp => {
                    let (observer, tally) = drain.interpreter().observer();
                    return Ok(read(observer, tally));
                }
                Progress::Full => self.intake.wake_collector(),
                Progress::Blocked => {}
            }
            drop(drain);
            match asked.elapsed() {
                _ if self.intake.is_closed() => return Err(NoFigures::Stopped),
                waited if waited < QUERY_SPIN => std::thread::yield_now(),
                waited if waited < MAX_QUERY_WAIT => std::thread::sleep(QUERY_SPIN),
                _ => return Err(NoFigures::Busy),
            }
        }
    }

    /// False if the entry at `position` is not in the file within `limit`.
    pub fn flush_until(&self, position: Position, limit: Duration) -> bool {
        self.flush_wanted.store(true, Ordering::Release);
        self.intake.wake_collector();
        self.disk.wait_until_written(position, limit)
    }

    /// Under a small cap, a chunk has to be small too.
    pub(super) fn events_per_chunk(&self) -> usize {
        const ALLOWANCE_PER_EVENT: u64 = 1024;
        (self.disk.allowance().0 / ALLOWANCE_PER_EVENT).clamp(1 << 8, 1 << 15) as usize
    }
}
