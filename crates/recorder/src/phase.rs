//! Decides which thread begins a session, and which ends it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::{Duration, Instant};

use crate::sync::{self, AtomicU32};

/// The next CUDA call begins a session, if `vramtrace::start` or `vramtrace record` has supplied a plan.
const READY: u32 = 0;
const STARTING: u32 = 1;
const RUNNING: u32 = 2;
const OFF: u32 = 3;

pub struct Phase(AtomicU32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ended {
    /// No session had begun, and none will.
    Unused,
    /// The caller is to finish it.
    Session,
    Nothing,
}

impl Phase {
    pub const fn ready() -> Self {
        Self(AtomicU32::new(READY))
    }

    pub fn is_off(&self) -> bool {
        self.0.load(Acquire) == OFF
    }

    /// For when no session is starting.
    pub fn reset(&self, may_record: bool) {
        self.0.store(if may_record { READY } else { OFF }, Release);
    }

    /// False if a session has begun.
    pub fn stand_down(&self) -> bool {
        matches!(self.0.compare_exchange(READY, OFF, AcqRel, Acquire), Ok(_) | Err(OFF))
    }

    /// Runs `start`, which says whether it began a session. If another thread has come first, waits for that one.
    pub fn begin(&self, max_wait: Duration, start: impl FnOnce() -> bool) {
        match self.0.compare_exchange(READY, STARTING, AcqRel, Acquire) {
            // This fails if `end` has given up waiting.
            Ok(_) => {
                _ = self.0.compare_exchange(STARTING, if start() { RUNNING } else { OFF }, AcqRel, Acquire)
            }
            Err(_) => self.wait_for_start(max_wait),
        }
    }

    /// Waits for a session that is starting, which would otherwise leave its file unfinished.
    pub fn end(&self, max_wait: Duration) -> Ended {
        if self.0.compare_exchange(READY, OFF, AcqRel, Acquire).is_ok() {
            return Ended::Unused;
        }
        self.wait_for_start(max_wait);
        if self.0.swap(OFF, AcqRel) == RUNNING { Ended::Session } else { Ended::Nothing }
    }

    fn wait_for_start(&self, limit: Duration) {
        let since = Instant::now();
        while self.0.load(Acquire) == STARTING && since.elapsed() < limit {
            sync::yield_now();
        }
    }
}
