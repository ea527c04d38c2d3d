//! That nothing leaks, and that the run was long enough to show it.

use vramtrace_format::{Lifetime, Place, StackSummary};
use vramtrace_text::ClockWords;
use vramtrace_text::words::bytes;

use super::suppressions::Kind;
use super::{Check, Culprit, Gate, Outcome, Status};
use crate::findings::name;
use crate::site_index::SiteIndex;
use crate::{Finding, FindingKind, Leak, MemoryReport, Verdict};

/// A leak is proven from four gains after warm-up. A run that repeats nothing twice as often
/// as that could have hidden one.
const MIN_REPEATS: u64 = 8;
const SHUTDOWN_WINDOWS: usize = 6;

impl Gate<'_> {
    pub fn leaks(&self) -> Vec<Outcome> {
        if !self.report.logs.is_empty() {
            return self.climbs_in_logs();
        }
        let of_sites = self.report.memories().flat_map(|memory| {
            memory.held.iter().flat_map(|held| &held.verdicts.leaks).map(|leak| self.of_site(memory, leak))
        });
        let mut outcomes: Vec<_> = of_sites
            .chain(self.report.findings.iter().filter_map(|finding| self.of_finding(finding)))
            .collect();
        if outcomes.iter().any(|outcome| outcome.status > Status::Passed) || !self.evidence().is_empty() {
            return outcomes;
        }
        let late = self.late_and_lasting();
        let (status, text) = match self.has_repeated_its_work() {
            true if !late.is_empty() => (
                Status::Undecided,
                "These lines allocated late in the run and kept it, too few times to tell a leak. Record more requests.".to_owned(),
            ),
            true if outcomes.is_empty() => (Status::Passed, "Nothing leaks.".to_owned()),
            true => (Status::Passed, "Nothing else leaks.".to_owned()),
            false => (
                Status::Undecided,
                format!(
                    "The run is too short to show a leak: no line allocated and freed {MIN_REPEATS} times over. Record more requests."
                ),
            ),
        };
        outcomes.push(Outcome::new(Check::Leaks, status, text).naming(late));
        outcomes
    }

    fn of_site(&self, memory: &MemoryReport, leak: &Leak) -> Outcome {
        let (who, gain) = (leak.site.label(), format!("{} on {}", bytes(leak.bytes), name(memory)));
        let pace = match (leak.per_step.first(), leak.bytes_per_second) {
            (Some(kept), _) => format!(", at {} per {}", bytes(kept.bytes), kept.step),
            (None, speed) => {
                speed.map_or(String::new(), |speed| format!(", at {}", memory.clock.rate(speed)))
            }
        };
        let (status, text) = match leak.verdict {
            Verdict::Growing => (self.status(true, true), format!("{who} leaked {gain}{pace}.")),
            _ => (
                Status::Undecided,
                format!("{who} gained {gain}, and it is too early to say whether that is a leak."),
            ),
        };
        let status =
            if self.suppressions.cover(Kind::Leak, Some(&leak.site)) { Status::Suppressed } else { status };
        Outcome::new(Check::Leaks, status, text)
            .on(memory)
            .naming([Culprit { site: leak.site.clone(), bytes: Some(leak.bytes) }])
    }

    /// For what leaks without a growing site to show it.
    fn of_finding(&self, finding: &Finding) -> Option<Outcome> {
        let (kind, status) = match finding.kind {
            FindingKind::ObjectGrowth | FindingKind::FailedFrees => (Kind::Leak, Status::Failed),
            FindingKind::UnexplainedGrowth => (Kind::Unexplained, Status::Failed),
            FindingKind::Inconclusive if finding.site.is_none() => (Kind::Unexplained, Status::Undecided),
            _ => return None,
        };
        let status =
            if self.suppressions.cover(kind, finding.site.as_ref()) { Status::Suppressed } else { status };
        let lines = finding.site.clone().map(|site| Culprit { site, bytes: None });
        Some(Outcome {
            device: finding.device,
            ..Outcome::new(Check::Leaks, status, finding.text.clone()).naming(lines)
        })
    }

    /// A model's layers repeat within one request, so a run of two requests looks long enough. What
    /// gives it away is a stack that has kept everything, and was still allocating in the second half.
    fn late_and_lasting(&self) -> Vec<Culprit> {
        let places =
            self.recording.summary.places.iter().filter(|place| matches!(place.place, Place::Device(_)));
        let late = places.flat_map(|place| {
            let (windows, mut allocations) = (&place.windows.list, 0);
            let middle = windows.iter().find(|window| {
                allocations += window.allocated.count;
                allocations >= place.allocated.count / 2
            });
            let is_late = move |stack: &&StackSummary| {
                middle.is_some_and(|middle| stack.last_allocation >= middle.start)
            };
            let has_kept_all = |stack: &&StackSummary| {
                let went_at_shutdown = |life: &Lifetime| {
                    life.ended.is_some_and(|end| usize::from(end.window) + SHUTDOWN_WINDOWS >= windows.len())
                };
                let outlasted_others =
                    stack.allocated.count > 1 && stack.lifetimes.iter().any(went_at_shutdown);
                stack.most == stack.allocated.bytes && (stack.live.count > 0 || outlasted_others)
            };
            place
                .stacks
                .iter()
                .filter(|stack| stack.allocated.count < MIN_REPEATS)
                .filter(is_late)
                .filter(has_kept_all)
        });
        let shares = SiteIndex::new(&self.recording.catalog, self.rules)
            .shares(late.map(|stack| (stack.stack, stack.allocated)));
        shares
            .iter()
            .filter(|share| !self.suppressions.cover(Kind::Leak, Some(&share.site)))
            .map(Culprit::holder)
            .collect()
    }

    fn has_repeated_its_work(&self) -> bool {
        let places = self
            .recording
            .summary
            .places
            .iter()
            .filter(|place| matches!(place.place, Place::Device(_) | Place::SubAllocator(_)));
        let repeats = |stack: &StackSummary| stack.allocated.bytes.0 / stack.most.0.max(1) >= MIN_REPEATS;
        let has_stepped = self
            .report
            .memories()
            .flat_map(|memory| &memory.held)
            .flat_map(|held| &held.steps)
            .any(|steps| steps.count >= MIN_REPEATS);
        has_stepped || places.flat_map(|place| &place.stacks).any(repeats)
    }
}
