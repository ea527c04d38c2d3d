//! What a recording's times count.

use crate::Nanos;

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

    pub fn is_time(self) -> bool {
        matches!(self, Self::Time { .. })
    }

    pub fn offset(self) -> Nanos {
        if let Self::Time { offset } = self { offset } else { Nanos(0) }
    }
}
