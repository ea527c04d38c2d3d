//! Times in the unit that a recording's clock counts: seconds, events or samples.

use vramtrace_format::{Bytes, Clock};

use crate::words;

pub trait ClockWords {
    /// What the clock counts, if that is not time.
    fn noun(self) -> Option<&'static str>;
    /// `1.50 s` or `event 12`, for a time since the recording began.
    fn moment(self, seconds: f64) -> String;
    /// `1.50 s` or `12 events`.
    fn length(self, seconds: f64) -> String;
    /// `4.41 MiB/s` or `2.00 MiB per sample`.
    fn rate(self, bytes_per_second: f64) -> String;
}

impl ClockWords for Clock {
    fn noun(self) -> Option<&'static str> {
        match self {
            Self::Time { .. } => None,
            Self::Events => Some("event"),
            Self::Samples => Some("sample"),
        }
    }

    fn moment(self, seconds: f64) -> String {
        match self.noun() {
            Some(noun) => format!("{noun} {}", words::count(seconds as u64)),
            None => words::seconds(seconds + self.offset().as_seconds()),
        }
    }

    fn length(self, seconds: f64) -> String {
        self.noun().map_or_else(|| words::seconds(seconds), |noun| words::counted(seconds as u64, noun))
    }

    fn rate(self, bytes_per_second: f64) -> String {
        match self.noun() {
            Some(noun) => format!("{} per {noun}", words::bytes(Bytes(bytes_per_second as u64))),
            None => words::rate(bytes_per_second),
        }
    }
}
