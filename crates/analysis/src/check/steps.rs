//! Limits on the peak of a step, and on its growth since an earlier recording.

use vramtrace_format::Holding;

use super::{Allowance, Check, Culprit, Gate, Outcome, Reason, Status, StepLimit};
use crate::HeapReport;
use crate::diff::{self, StepChange};

impl Gate<'_> {
    pub(super) fn step_peak(&self, limit: &StepLimit) -> Vec<Outcome> {
        let is_meant = |name: &String| limit.step.as_ref().is_none_or(|wanted| wanted == name);
        let steps = diff::steps(self.report).filter(|(_, step)| is_meant(&step.name));
        let outcomes = steps.map(|(memory, step)| {
            let (peak, has_open) = (step.peak_bytes, step.open > 0);
            let reason = Reason::StepPeak {
                heap: memory.heap.name.clone(),
                step: step.name.clone(),
                tags: step.peak_tags.clone(),
                peak,
                limit: limit.bytes,
                has_open,
            };
            let lines = (peak > limit.bytes).then(|| self.lines_in_steps(memory));
            Outcome::new(Check::StepPeak, self.status(peak > limit.bytes, !has_open), reason)
                .on(memory)
                .naming(lines.into_iter().flatten())
        });
        or_no_step(outcomes.collect(), Check::StepPeak, limit.step.clone())
    }

    /// The growth check has said so if the two cannot be compared.
    pub(super) fn step_growth(&self, baseline: &Gate<'_>, allowance: Allowance) -> Vec<Outcome> {
        if !self.obstacles(baseline).is_empty() {
            return Vec::new();
        }
        let outcomes =
            diff::of_steps([baseline.report, self.report]).into_iter().map(|change: StepChange| {
                let (status, is_over) = match change.sides {
                    [Some(before), Some(after)] => {
                        let is_over = after.highest - before.highest > allowance.above(before.highest);
                        (self.status(is_over, true), is_over)
                    }
                    _ => (Status::Undecided, false),
                };
                let memory = self.report.heap_named(&change.heap);
                let lines =
                    memory.filter(|_| is_over).map(|memory| self.lines_that_grew_in_steps(baseline, memory));
                let device = change.heap.gpu_or_tensors();
                Outcome {
                    device,
                    ..Outcome::new(
                        Check::StepGrowth,
                        status,
                        Reason::StepChange { change, allowance, is_over },
                    )
                }
                .naming(lines.into_iter().flatten())
            });
        or_no_step(outcomes.collect(), Check::StepGrowth, None)
    }

    /// Each with the most that it held at any time, as no summary keeps who held a step's peak.
    fn lines_in_steps(&self, memory: &HeapReport) -> Vec<Culprit> {
        let stacks = self.recording.place(memory.place()).into_iter().flat_map(|place| &place.stacks);
        let in_steps = stacks
            .filter(|stack| stack.within_steps > 0)
            .map(|stack| (stack.stack, Holding::block(stack.most)));
        self.sites().shares(in_steps).iter().map(Culprit::holder).collect()
    }

    fn lines_that_grew_in_steps(&self, baseline: &Gate<'_>, memory: &HeapReport) -> Vec<Culprit> {
        let before = diff::steps(baseline.report)
            .map(|(before, _)| before)
            .min_by_key(|before| before.heap.name != memory.heap.name);
        let in_steps: Vec<_> = self.lines_in_steps(memory).into_iter().map(|line| line.site.key()).collect();
        let mut risen = self.maxima_that_rose(baseline, before, memory);
        risen.retain(|line| in_steps.contains(&line.site.key()));
        risen
    }
}

fn or_no_step(outcomes: Vec<Outcome>, check: Check, name: Option<String>) -> Vec<Outcome> {
    if outcomes.is_empty() {
        vec![Outcome::new(check, Status::Undecided, Reason::NoSuchStep(name))]
    } else {
        outcomes
    }
}
