//! The stages that the collector moves events between, and the ways to wait for them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use vramtrace_format::{Definitions, Process};
use vramtrace_tally::Tally;

use super::definitions::DefinitionLog;
use super::disk::Disk;
use crate::answers::NoFigures;
use crate::os;
use crate::session::intake::{Intake, Position};
use crate::session::interpret::{Drain, Observer, Progress};
use crate::session::plan::{Plan, Start};
use crate::settings::MemoryBudget;

/// Longer than the collector waits for a stalled disk.
const MAX_QUERY_WAIT: Duration = Duration::from_secs(2);
/// Another thread's call is usually over within microseconds.
const QUERY_SPIN: Duration = Duration::from_micros(200);

pub struct Pipeline {
    pub process: Process,
    pub start: Start,
    pub intake: Intake,
    pub definitions: DefinitionLog,
    pub(super) drain: Mutex<Drain>,
    pub(super) max_memory: MemoryBudget,
    /// A caller is waiting for an entry to reach the file.
    pub(super) flush_wanted: AtomicBool,
    pub disk: Disk,
}

impl Pipeline {
    pub fn new(plan: &Plan) -> Self {
        Self {
            process: plan.process(),
            start: plan.start,
            intake: Intake::new(),
            definitions: DefinitionLog::new(Definitions {
                started_late: plan.start.is_late(),
                joined: plan.start.is_joined(),
                has_uses: plan.settings.uses,
                ..Definitions::default()
            }),
            drain: Mutex::new(Drain::new(
                plan.settings.max_memory.max_blocks(),
                plan.settings.uses,
                plan.start.is_joined(),
            )),
            max_memory: plan.settings.max_memory,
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

    /// For the collector. If false, recording has stopped, and nothing more may be tallied or encoded.
    pub(super) fn memory_suffices(&self) -> bool {
        // The live blocks grow a page at a time. Only their checkpoint and their index are large.
        const BYTES_PER_BLOCK: usize = 32;
        const BYTES_PER_ENTRY: usize = 128;
        os::memory_suffices_to_grow(|| {
            let mut drain = os::lock(&self.drain);
            let tally = drain.interpreter().tally();
            (tally.block_count() * BYTES_PER_BLOCK + tally.summary_entries() * BYTES_PER_ENTRY) as u64
        })
    }

    /// For when the collector has ended.
    pub fn collector_ended(&self) {
        if os::is_short_of_memory() {
            self.stop_for_lack_of_memory();
            // The program gets the tally's memory.
            *os::lock(&self.drain) = Drain::default();
        }
        self.disk.no_more_batches();
    }

    pub fn stop_for_lack_of_memory(&self) {
        self.intake.abandon("the process is running out of host memory");
    }

    /// Under a small cap, a chunk has to be small too.
    pub(super) fn events_per_chunk(&self) -> usize {
        const ALLOWANCE_PER_EVENT: u64 = 1024;
        (self.disk.allowance().0 / ALLOWANCE_PER_EVENT).clamp(1 << 8, 1 << 15) as usize
    }
}
