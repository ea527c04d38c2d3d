//! One GPU of a log.

use vramtrace_format::{Bytes, Clock, Device, Nanos};

use crate::log::DeviceLog;
use crate::{Moment, When};

#[derive(Clone, Debug, PartialEq)]
pub struct LogReport {
    pub device: Device,
    pub log: DeviceLog,
    pub clock: Clock,
}

impl LogReport {
    /// The memory in use at a moment, whose time is on the clock of the job if there is one.
    pub fn level_at(&self, moment: &Moment) -> Option<Bytes> {
        let offset = self.clock.offset();
        match moment {
            Moment::Peak => self.log.peak(),
            Moment::End => self.log.last_level(),
            Moment::At(When::Time { at: Nanos(0), .. }) if offset == Nanos(0) => self.log.first_level(),
            Moment::At(When::Time { at, .. }) => self.log.level_at(*at - offset).filter(|_| *at >= offset),
            Moment::At(When::Mark(..)) => None,
        }
    }
}
