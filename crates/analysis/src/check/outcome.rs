//! How a check came out, and why.

use vramtrace_format::{Bytes, Clock, DeviceIndex, PeakBounds, Tag};

use super::Allowance;
use crate::diff::StepChange;
use crate::log::{Growth, Track};
use crate::{CudaError, Finding, Flaw, HeapName, HeapReport, Leak, Site, SiteShare};

/// The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Suppressed,
    Passed,
    Undecided,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// That there is a recording to judge, and all of it.
    Recording,
    Peak,
    TagPeak,
    Leaks,
    Growth,
    StepPeak,
    StepGrowth,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub check: Check,
    pub status: Status,
    pub device: Option<DeviceIndex>,
    pub reason: Reason,
    /// The lines behind it, largest first.
    pub lines: Vec<Culprit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Culprit {
    pub site: Site,
    /// What it held, leaked or grew by.
    pub bytes: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Gap(Gap),
    GapInBaseline(Gap),
    /// `was_refused` says that the figure includes a request that failed. `may_be_more` says that other
    /// requests failed that might have taken it over the limit. `overlap` is set if the limit lies
    /// between the bounds on the true peak.
    Peak {
        heap: HeapName,
        needed: Bytes,
        limit: Bytes,
        was_refused: bool,
        may_be_more: bool,
        overlap: Option<PeakBounds>,
        /// The figure leaves out the blocks from before the recording.
        is_joined: bool,
    },
    TagPeak {
        heap: HeapName,
        tag: Tag,
        peak: Bytes,
        limit: Bytes,
        caveat: Option<TagCaveat>,
    },
    NoSuchTag(Tag),
    /// `tags` are those of the step with that peak. `has_open` says that some steps had not ended.
    StepPeak {
        heap: HeapName,
        step: String,
        tags: Vec<Tag>,
        peak: Bytes,
        limit: Bytes,
        has_open: bool,
    },
    StepChange {
        change: StepChange,
        allowance: Allowance,
        is_over: bool,
    },
    NoSuchStep(Option<String>),
    SiteGrowth {
        heap: HeapName,
        leak: Box<Leak>,
    },
    /// For what leaks without a growing site to show it.
    Finding(Box<Finding>),
    NoLeaks {
        has_suppressed: bool,
    },
    OnlyOneIsSimulated,
    OnlyOneIsALog,
    PeakChange(PeakChange),
    /// `missing_samples` is set if that many lacked the figure for the check to pass.
    Log {
        track: Track,
        gpu: DeviceIndex,
        result: LogCheck,
        missing_samples: Option<u64>,
    },
}

/// Why a recording is not of a whole run.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// With how much of the run the figures cover.
    Flaw {
        flaw: Flaw,
        clock: Clock,
        covered_seconds: f64,
    },
    NoAllocations,
    Exited {
        code: i32,
    },
    Killed {
        signal: i32,
    },
    NoContext {
        site: Site,
        error: CudaError,
    },
    OutOfMemory(HeapName),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TagCaveat {
    EventsGone,
    TagsDropped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PeakChange {
    pub heap: HeapName,
    pub before: Bytes,
    pub after: Bytes,
    pub change_bytes: i64,
    /// The growth at suppressed lines.
    pub excused: Bytes,
    pub allowance: Allowance,
    pub trend: PeakTrend,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PeakTrend {
    Within,
    /// Suppressed lines could explain the growth, but others grew too.
    PerhapsOver,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogCheck {
    NoFigure,
    Peak { peak: Bytes, samples: u64, limit: Bytes },
    Climbs(Growth),
    TooFewSamples(u64),
    Flat,
    NotInBaseline,
    Change { peak: Bytes, before: Bytes, allowance: Allowance, is_over: bool },
}

impl Status {
    /// The worst of them. With nothing checked, nothing has passed.
    pub fn overall<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Self {
        outcomes.map(|outcome| outcome.status).max().unwrap_or(Self::Undecided)
    }
}

impl Outcome {
    pub(super) fn new(check: Check, status: Status, reason: Reason) -> Self {
        Self { check, status, device: None, reason, lines: Vec::new() }
    }

    pub(super) fn on(self, memory: &HeapReport) -> Self {
        Self { device: memory.heap.gpu_or_tensors(), ..self }
    }

    pub(super) fn naming(self, lines: impl IntoIterator<Item = Culprit>) -> Self {
        Self { lines: lines.into_iter().collect(), ..self }
    }
}

impl Culprit {
    pub(super) fn holder(share: &SiteShare) -> Self {
        Self { site: share.site.clone(), bytes: Some(share.holding.bytes) }
    }
}
