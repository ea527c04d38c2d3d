//! What a recording's times count, and how to say them.

use crate::{Bytes, Nanos, words};

/// A file without timestamps gives each of its entries one second, which must never be shown as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    Time {
        /// How long after its job the recording began.
        offset: Nanos,
    },
    Events,
    Samples,
}

impl Default for Clock {
    fn default() -> Self {
        Self::Time { offset: Nanos(0) }
    }
}

impl Clock {
    pub const TICK: Nanos = Nanos(1_000_000_000);

    /// What it counts, if that is not time.
    pub fn noun(self) -> Option<&'static str> {
        match self {
            Self::Time { .. } => None,
            Self::Events => Some("event"),
            Self::Samples => Some("sample"),
        }
    }

    pub fn is_time(self) -> bool {
        self.noun().is_none()
    }

    pub fn offset(self) -> Nanos {
        if let Self::Time { offset } = self { offset } else { Nanos(0) }
    }

    /// `1.50 s` or `event 12`, for a time since the recording began.
    pub fn moment(self, seconds: f64) -> String {
        match self.noun() {
            Some(noun) => format!("{noun} {}", words::count(seconds as u64)),
            None => words::seconds(seconds + self.offset().as_seconds()),
        }
    }

    /// `1.50 s` or `12 events`.
    pub fn length(self, seconds: f64) -> String {
        self.noun().map_or_else(|| words::seconds(seconds), |noun| words::counted(seconds as u64, noun))
    }

    pub fn rate(self, bytes_per_second: f64) -> String {
        match self.noun() {
            Some(noun) => format!("{} per {noun}", words::bytes(Bytes(bytes_per_second as u64))),
            None => words::rate(bytes_per_second),
        }
    }
}
