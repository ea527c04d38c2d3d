//! Moments in a recording, as people name them.

use vramtrace_format::{Clock, Nanos};

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    Peak,
    End,
    /// One that a replay has to look out for.
    At(When),
}

impl Moment {
    pub fn when(&self) -> Option<&When> {
        if let Self::At(when) = self { Some(when) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum When {
    /// Since the recording began. A number without a unit counts whatever the recording's clock does.
    Time {
        at: Nanos,
        has_unit: bool,
    },
    Mark(String, Occurrence),
}

impl When {
    pub const START: Self = Self::Time { at: Nanos(0), has_unit: false };
}

/// Which of the marks with one name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occurrence {
    /// From one.
    Nth(u64),
    Last,
}

/// A moment that was asked for, and that the recording does not have.
#[derive(Clone, Debug, PartialEq)]
pub struct MissingMoment {
    pub clock: Clock,
    pub why: WhyMissing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WhyMissing {
    /// A time was given, and the recording counts events or samples.
    NoTimes,
    AfterEnd {
        end: Nanos,
    },
    RolledOff {
        until: Nanos,
    },
    EventsLost {
        around: Nanos,
    },
    NoSuchMark {
        name: String,
        known: Vec<String>,
    },
    TooFewMarks {
        name: String,
        count: u64,
    },
    /// The mark was made, but neither its events nor its state were kept.
    MarkNotKept {
        name: String,
    },
}
