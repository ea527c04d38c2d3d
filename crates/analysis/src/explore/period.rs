//! A part of a run.

use vramtrace_format::Nanos;

/// Both ends are part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub from: Nanos,
    pub to: Nanos,
}

impl Period {
    pub fn contains(self, time: Nanos) -> bool {
        (self.from..=self.to).contains(&time)
    }

    pub fn covers(self, other: Self) -> bool {
        self.contains(other.from) && self.contains(other.to)
    }
}
