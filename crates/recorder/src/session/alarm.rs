//! Wakes one of the recorder's threads early. Ringing takes no lock, so it works in a signal handler.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::{Duration, Instant};

use crate::os;
use crate::sync::AtomicU32;

const SILENT: u32 = 0;
const HAS_A_SLEEPER: u32 = 1;
const HAS_RUNG: u32 = 2;

#[derive(Default)]
pub struct Alarm(AtomicU32);

impl Alarm {
    pub const fn new() -> Self {
        Self(AtomicU32::new(SILENT))
    }

    pub fn ring(&self) {
        if self.0.swap(HAS_RUNG, AcqRel) == HAS_A_SLEEPER {
            os::wake(&self.0);
        }
    }

    /// For one thread at a time. Returns at once if the alarm has rung since the last sleep.
    pub fn sleep(&self, limit: Duration) {
        let since = Instant::now();
        let _ = self.0.compare_exchange(SILENT, HAS_A_SLEEPER, AcqRel, Acquire);
        while self.0.load(Acquire) == HAS_A_SLEEPER
            && let Some(left) = limit.checked_sub(since.elapsed())
        {
            os::sleep_while(&self.0, HAS_A_SLEEPER, left);
        }
        self.0.swap(SILENT, AcqRel);
    }
}
