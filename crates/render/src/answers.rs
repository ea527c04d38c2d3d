//! What each command has to show, for both the text and the JSON.

use std::path::Path;
use std::sync::Arc;

use vramtrace_analysis::Report;
use vramtrace_analysis::against::Against;
use vramtrace_analysis::check::{Outcome, Status};
use vramtrace_analysis::diff::{Compared, StepChange};
use vramtrace_analysis::explore::Exploration;
use vramtrace_analysis::plan::Plan;
use vramtrace_format::{Clock, DeviceIndex, Nanos, Source};

/// One file of `report`.
pub struct Reported<'a> {
    pub file: &'a Path,
    pub report: Report,
    /// How long after the start of its job it began. `None` unless it is part of one.
    pub offset: Option<Nanos>,
    /// What stands between the figures and line numbers.
    pub symbol_notes: Vec<String>,
    /// The program's own estimates, beside each GPU's peak.
    pub estimates: Vec<Against>,
}

pub struct Diffed<'a> {
    pub files: [&'a Path; 2],
    pub reports: [&'a Report; 2],
    pub comparisons: &'a [Compared],
    /// Empty unless two recordings are compared.
    pub steps: &'a [StepChange],
}

impl Diffed<'_> {
    /// One simulated side makes the whole simulated.
    pub(crate) fn source(&self) -> Source {
        self.reports[0].source.max(self.reports[1].source)
    }
}

/// A report to hand to somebody else.
pub struct Shared<'a> {
    pub exploration: &'a Arc<Exploration>,
    /// `None` for all heaps.
    pub device: Option<DeviceIndex>,
    /// What stands between the figures and line numbers.
    pub symbol_notes: &'a [String],
    pub comparison: Option<&'a Diffed<'a>>,
}

pub struct Checked<'a> {
    pub status: Status,
    pub files: Vec<CheckedFile<'a>>,
    /// The number and the text of each suppression that matched nothing.
    pub unused_suppressions: Vec<(usize, &'a str)>,
}

pub struct CheckedFile<'a> {
    pub file: &'a Path,
    pub source: Source,
    pub complete: bool,
    pub clock: Clock,
    pub outcomes: Vec<Outcome>,
}

/// The recording that `estimate --against` names.
pub struct EstimatedAgainst<'a> {
    pub file: &'a Path,
    pub report: &'a Report,
    pub devices: Vec<Against>,
}

pub struct Planned {
    /// One simulated recording makes the whole simulated.
    pub source: Source,
    pub plans: Vec<Plan>,
}
