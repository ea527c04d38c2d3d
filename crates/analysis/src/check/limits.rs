//! What a recording can be held to.

use vramtrace_format::{Bytes, Tag};

#[derive(Clone, Debug, PartialEq)]
pub struct PeakLimit {
    /// `None` for a limit on each GPU.
    pub tag: Option<Tag>,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepLimit {
    /// `None` for a limit on steps of every name.
    pub step: Option<String>,
    pub bytes: Bytes,
}

/// How far above the baseline a peak may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    Bytes(Bytes),
    Percent(f64),
}

impl Allowance {
    pub(super) fn above(self, baseline: Bytes) -> Bytes {
        match self {
            Self::Bytes(size) => size,
            Self::Percent(percent) => Bytes((baseline.0 as f64 * percent / 100.0) as u64),
        }
    }
}
