//! Holds a recording to limits. Each check passes, fails on proof, or is left undecided.

mod growth;
mod leaks;
mod logs;
mod peak;
mod suppressions;

use serde::Serialize;
use vramtrace_format::{Bytes, DeviceIndex};

pub use growth::Allowance;
pub use peak::{PeakLimit, TagPeak};
pub use suppressions::{BadSuppression, Suppressions};

use crate::{Flaw, MemoryReport, OwnershipRules, Recording, Report, Site, SiteShare, caveats};

/// The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Suppressed,
    Passed,
    Undecided,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// That there is a recording to judge, and all of it.
    Recording,
    Peak,
    TagPeak,
    Leaks,
    Growth,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub check: Check,
    pub status: Status,
    pub device: Option<DeviceIndex>,
    pub text: String,
    /// The lines behind it, largest first.
    pub lines: Vec<Culprit>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Culprit {
    #[serde(flatten)]
    pub site: Site,
    /// What it held, leaked or grew by.
    pub bytes: Option<Bytes>,
}

pub struct Gate<'a> {
    pub recording: &'a Recording,
    pub report: &'a Report,
    pub rules: &'a OwnershipRules,
    pub suppressions: &'a Suppressions,
}

impl Gate<'_> {
    /// Whatever keeps the other checks from passing, however they come out.
    pub fn evidence(&self) -> Vec<Outcome> {
        let report = self.report;
        let flaws = report
            .flaws
            .iter()
            .map(|flaw| format!("The recording is incomplete: {}", caveats::flaw(flaw, report)));
        let is_empty = report.logs.is_empty() && !report.devices.iter().any(MemoryReport::has_had_blocks);
        let empty = is_empty.then(|| "The recording has no allocation on a GPU.".to_owned());
        let shortages = report.devices.iter().filter_map(|device| Some((device, device.fatal_shortage()?)));
        let deaths = shortages.map(|(device, shortage)| {
            let text = format!(
                "The program ran out of memory on {}, so the run is not whole.",
                crate::findings::name(device)
            );
            let line = Culprit { site: shortage.site.clone(), bytes: Some(shortage.bytes) };
            Outcome::new(Check::Recording, Status::Undecided, text).on(device).naming([line])
        });
        let no_context =
            report.objects.iter().filter(|objects| objects.kind == vramtrace_format::ObjectKind::Context);
        let no_context = no_context.flat_map(|contexts| contexts.failures.first()).map(|failed| {
            format!(
                "{} could not create a context ({}), so the run is not whole.",
                failed.site.label(),
                failed.error
            )
        });
        let failed = report
            .exit_code
            .map(|code| format!("The program exited with {code}, so the run may not be whole."));
        let sentences = flaws.chain(empty).chain(failed).chain(no_context);
        sentences.map(|text| Outcome::new(Check::Recording, Status::Undecided, text)).chain(deaths).collect()
    }

    /// How a figure compares with its limit. `is_whole` says that it cannot be too low.
    fn status(&self, is_over: bool, is_whole: bool) -> Status {
        let may_be_too_high = self.report.flaws.iter().any(Flaw::may_overstate);
        match is_over {
            true if !may_be_too_high => Status::Failed,
            false if is_whole && self.evidence().is_empty() => Status::Passed,
            _ => Status::Undecided,
        }
    }
}

impl Outcome {
    fn new(check: Check, status: Status, text: String) -> Self {
        Self { check, status, device: None, text, lines: Vec::new() }
    }

    fn on(self, memory: &MemoryReport) -> Self {
        Self { device: memory.index, ..self }
    }

    fn naming(self, lines: impl IntoIterator<Item = Culprit>) -> Self {
        Self { lines: lines.into_iter().collect(), ..self }
    }
}

impl Culprit {
    fn holder(share: &SiteShare) -> Self {
        Self { site: share.site.clone(), bytes: Some(share.holding.bytes) }
    }
}
