//! Work that an adapter wants done before the recording ends.

use std::time::Duration;

use super::alarm::Alarm;
use crate::os::{LeakedSlot, Worker};

const MAX_WAIT: Duration = Duration::from_secs(5);

/// The work takes locks and allocates, which an exiting thread must not. So a thread stands by to do it.
pub struct CatchUp {
    work: LeakedSlot<fn()>,
    stand_in: Worker,
    cue: Alarm,
}

impl CatchUp {
    pub const fn none() -> Self {
        Self { work: LeakedSlot::empty(), stand_in: Worker::new(), cue: Alarm::new() }
    }

    pub fn set(&'static self, work: fn()) {
        self.work.set(Some(Box::leak(Box::new(work))));
        if !self.stand_in.is_running() {
            // Without the thread, an exit loses only what the adapter had yet to report.
            let _ = self.stand_in.spawn(c"vramtrace-last", || {
                self.cue.sleep(Duration::MAX);
                self.run_here();
            });
        }
    }

    pub fn run_here(&self) {
        self.work.get().map(crate::os::contain_panic);
    }

    pub fn run_on_another_thread(&self) {
        self.cue.ring();
        Worker::wait_for(&[&self.stand_in], MAX_WAIT, || !self.stand_in.is_running());
    }
}
