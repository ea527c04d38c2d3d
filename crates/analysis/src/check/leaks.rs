//! That nothing leaks, and that the run was long enough to show it.

use super::suppressions::Kind;
use super::{Check, Culprit, Gate, Outcome, Reason, Status};
use crate::finding::Fact;
use crate::{Finding, HeapReport, Lack, Leak, Verdict, diagnose};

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
        // A suppressed finding keeps the report from saying what else the run lacks.
        let lacks = diagnose::lacks(self.recording, self.report).into_iter();
        outcomes.extend(lacks.map(|lack| self.of_lack(lack)));
        if outcomes.iter().all(|outcome| outcome.status <= Status::Passed) {
            let reason = Reason::NoLeaks { has_suppressed: !outcomes.is_empty() };
            outcomes.push(Outcome::new(Check::Leaks, Status::Passed, reason));
        }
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

    fn of_lack(&self, lack: Lack) -> Outcome {
        let is_suppressed = match &lack {
            Lack::Allocations | Lack::Repetition => false,
            Lack::RepetitionSince(site, _) => self.suppressions.cover(Kind::Leak, Some(site)),
            Lack::Readings { .. } => self.suppressions.cover(Kind::Unexplained, None),
        };
        let line = match &lack {
            Lack::RepetitionSince(site, bytes) => Some(Culprit { site: site.clone(), bytes: Some(*bytes) }),
            _ => None,
        };
        let finding = Finding { heap: None, fact: Fact::Unproven(lack) };
        let status = if is_suppressed { Status::Suppressed } else { Status::Undecided };
        Outcome::new(Check::Leaks, status, Reason::Finding(Box::new(finding))).naming(line)
    }

    /// For what leaks without a growing site to show it.
    fn of_finding(&self, finding: &Finding) -> Option<Outcome> {
        let (kind, status) = match finding.fact {
            Fact::ObjectGrowth { .. } | Fact::FailedFrees(_) => (Kind::Leak, Status::Failed),
            Fact::UnidentifiedModules { .. } | Fact::ObjectsInDoubt { .. } => (Kind::Leak, Status::Undecided),
            Fact::UnexplainedGrowth(ref growth) if !growth.may_count_neighbours => {
                (Kind::Unexplained, Status::Failed)
            }
            Fact::UnexplainedGrowth(_) | Fact::LateRise { .. } | Fact::HostGrowth { .. } => {
                (Kind::Unexplained, Status::Undecided)
            }
            Fact::ClosedSlabs(_) | Fact::SilentSubAllocator { .. } => {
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
}
