//! Wakes one of the recorder's threads early.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::os;

#[derive(Default)]
pub struct Alarm {
    has_rung: Mutex<bool>,
    changed: Condvar,
}

impl Alarm {
    pub fn ring(&self) {
        *os::lock(&self.has_rung) = true;
        self.changed.notify_one();
    }

    /// Returns at once if the alarm has rung since the last sleep.
    pub fn sleep(&self, limit: Duration) {
        let woken = self.changed.wait_timeout_while(os::lock(&self.has_rung), limit, |has_rung| !*has_rung);
        *woken.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
