//! That nothing leaks, and that the run was long enough to show it.

use vramtrace_format::{Lifetime, Place, StackSummary};

use super::suppressions::Kind;
use super::{Check, Culprit, Gate, Outcome, Reason, Status};
use crate::finding::Fact;
use crate::{Finding, HeapReport, Leak, Verdict};

/// A leak is proven from four gains after warm-up. A run that repeats nothing twice as often
/// as that could have hidden one.
const MIN_REPEATS: u64 = 8;
const SHUTDOWN_WINDOWS: usize = 6;

impl Gate<'_> {
    pub(super) fn leaks(&self) -> Vec<Outcome> {
        if self.report.is_log() {
            return self.climbs_in_logs();
        }
        let of_sites = self.report.heaps().flat_map(|memory| {
            memory.held.iter().flat_map(|held| &held.verdicts.leaks).map(|leak| self.of_site(memory, leak))
        });
        let mut outcomes: Vec<_> = of_sites
            .chain(
                self.report
                    .findings
                    .iter()
                    .chain(&self.report.folded_findings)
                    .filter_map(|finding| self.of_finding(finding)),
            )
            .collect();
        if outcomes.iter().any(|outcome| outcome.status > Status::Passed) || !self.gaps().is_empty() {
            return outcomes;
        }
        let late = self.late_and_lasting();
        let (status, reason) = match self.has_repeated_its_work() {
            true if !late.is_empty() => (Status::Undecided, Reason::LateAllocations),
            true => (Status::Passed, Reason::NoLeaks { has_suppressed: !outcomes.is_empty() }),
            false => (Status::Undecided, Reason::TooShort { needed_repeats: MIN_REPEATS }),
        };
        outcomes.push(Outcome::new(Check::Leaks, status, reason).naming(late));
        outcomes
    }

    fn of_site(&self, memory: &HeapReport, leak: &Leak) -> Outcome {
        let status = match leak.verdict {
            _ if self.suppressions.cover(Kind::Leak, Some(&leak.site)) => Status::Suppressed,
            Verdict::Growing => self.status(true, true),
            _ => Status::Undecided,
        };
        let reason = Reason::SiteGrowth { heap: memory.heap.name.clone(), leak: Box::new(leak.clone()) };
        Outcome::new(Check::Leaks, status, reason)
            .on(memory)
            .naming([Culprit { site: leak.site.clone(), bytes: Some(leak.bytes) }])
    }

    /// For what leaks without a growing site to show it.
    fn of_finding(&self, finding: &Finding) -> Option<Outcome> {
        let (kind, status) = match finding.fact {
            Fact::ObjectGrowth { .. } | Fact::FailedFrees(_) => (Kind::Leak, Status::Failed),
            Fact::UnidentifiedModules { .. } | Fact::ObjectsInDoubt { .. } => (Kind::Leak, Status::Undecided),
            Fact::UnexplainedGrowth(ref growth) if !growth.may_count_neighbours => {
                (Kind::Unexplained, Status::Failed)
            }
            Fact::UnexplainedGrowth(_) | Fact::LateRise { .. } => (Kind::Unexplained, Status::Undecided),
            Fact::ClosedSlabs(_) => {
                let outcome =
                    Outcome::new(Check::Leaks, Status::Undecided, Reason::Finding(Box::new(finding.clone())));
                return Some(Outcome { device: finding.device(), ..outcome });
            }
            _ => return None,
        };
        let status = if self.suppressions.cover(kind, finding.site()) { Status::Suppressed } else { status };
        let lines = finding.site().map(|site| Culprit { site: site.clone(), bytes: None });
        let outcome = Outcome::new(Check::Leaks, status, Reason::Finding(Box::new(finding.clone())));
        Some(Outcome { device: finding.device(), ..outcome.naming(lines) })
    }

    /// A model's layers repeat within one request, so a run of two requests looks long enough. What
    /// gives it away is a stack that has kept everything, and was still allocating in the second half.
    fn late_and_lasting(&self) -> Vec<Culprit> {
        let late = self.recording.tensors().chain(self.recording.gpus()).flat_map(|(_, place)| {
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
                .filter(|stack| !self.recording.is_open_slab(place.place, stack.stack))
                .filter(is_late)
                .filter(has_kept_all)
        });
        let shares = self.sites().shares(late.map(|stack| (stack.stack, stack.allocated)));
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
            .own_heaps()
            .flat_map(|memory| &memory.held)
            .flat_map(|held| &held.steps)
            .any(|steps| steps.count >= MIN_REPEATS);
        has_stepped || places.flat_map(|place| &place.stacks).any(repeats)
    }
}
