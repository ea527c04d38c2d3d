//! A recording under check, and whether it is whole enough to pass.

use vramtrace_format::ObjectKind;

use super::{Check, Culprit, Gap, Outcome, Reason, Status, Suppressions};
use crate::site_index::SiteIndex;
use crate::{Flaw, HeapReport, OwnershipRules, Recording, Report};

pub struct Gate<'a> {
    pub recording: &'a Recording,
    pub report: &'a Report,
    pub rules: &'a OwnershipRules,
    pub suppressions: &'a Suppressions,
}

impl Gate<'_> {
    /// Whatever keeps the other checks from passing, however they come out.
    pub(super) fn gaps(&self) -> Vec<Outcome> {
        let report = self.report;
        let flaws = report.flaws.iter().filter(|flaw| **flaw != Flaw::Joined).map(|flaw| self.gap(flaw));
        let is_empty = !report.is_log() && !report.devices.iter().any(HeapReport::has_had_blocks);
        let contexts = report.objects.iter().filter(|objects| objects.kind == ObjectKind::Context);
        let no_context = contexts
            .flat_map(|contexts| contexts.failures.first())
            .map(|failed| Gap::NoContext { site: failed.site.clone(), error: failed.error });
        let undecided = |gap| Outcome::new(Check::Recording, Status::Undecided, Reason::Gap(gap));
        let deaths = report.devices.iter().filter_map(|device| {
            let shortage = report.tensors_in(device).chain([device]).find_map(HeapReport::fatal_shortage)?;
            let line = Culprit { site: shortage.site.clone(), bytes: Some(shortage.bytes) };
            Some(undecided(Gap::OutOfMemory(device.heap.name.clone())).on(device).naming([line]))
        });
        flaws
            .chain(is_empty.then_some(Gap::NoAllocations))
            .chain(report.exit_code.map(|code| Gap::Exited { code }))
            .chain(self.recording.catalog.fatal_signal().map(|signal| Gap::Killed { signal }))
            .chain(no_context)
            .map(undecided)
            .chain(deaths)
            .collect()
    }

    /// What keeps only a check of a peak from passing: leaks and steps need no earlier block.
    pub(super) fn gap_in_peaks(&self) -> Option<Gap> {
        self.recording.is_joined().then(|| self.gap(&Flaw::Joined))
    }

    fn gap(&self, flaw: &Flaw) -> Gap {
        Gap::Flaw {
            flaw: flaw.clone(),
            clock: self.report.clock,
            covered_seconds: self.report.duration_seconds,
        }
    }

    /// How a figure compares with its limit. `is_whole` says that it cannot be too low.
    pub(super) fn status(&self, is_over: bool, is_whole: bool) -> Status {
        let may_be_too_high = self.report.flaws.iter().any(Flaw::may_overstate);
        match is_over {
            true if !may_be_too_high => Status::Failed,
            false if is_whole && self.gaps().is_empty() => Status::Passed,
            _ => Status::Undecided,
        }
    }

    pub(super) fn status_of_peak(&self, is_over: bool, is_whole: bool) -> Status {
        self.status(is_over, is_whole && self.gap_in_peaks().is_none())
    }

    pub(super) fn sites(&self) -> SiteIndex<'_> {
        SiteIndex::new(&self.recording.catalog, self.rules)
    }
}
