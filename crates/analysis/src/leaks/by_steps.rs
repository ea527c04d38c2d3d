//! What a program's own steps add to a verdict. They tell where a request ends, which its calls
//! alone can only hint at.

use serde::Serialize;
use vramtrace_format::{Bytes, Outlived, PlaceSummary, StackSummary, StepFigures, StepId, Summary};

use super::floor::Judgement;
use super::{Doubt, Verdict};
use crate::steps;

/// So many requests in a row that each leave something for good are a leak.
const MIN_STEPS_IN_A_ROW: u64 = 3;

/// What a site kept for each step of one name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PerStep {
    pub step: String,
    /// The mean over `count` steps: those since the first that left something.
    pub bytes: Bytes,
    pub count: u64,
}

/// `None` if the site only holds blocks for as long as their steps last.
pub fn sharpen(
    judgement: Judgement,
    stacks: &[&StackSummary],
    place: &PlaceSummary,
    summary: &Summary,
) -> Option<Judgement> {
    if judgement.steps.is_empty() {
        return Some(judgement);
    }
    if stacks.iter().all(|stack| stack.within_steps == stack.allocated.count) {
        let ended = summary.steps.kinds.iter().map(|kind| kind.ended_outermost).fold(0, u64::saturating_add);
        let open = summary.steps.open.iter().filter(|step| step.parent == StepId::NONE).count();
        return match stacks.iter().all(|stack| stack.live.count == 0) {
            true if ended > 1 => None,
            // Steps that pile up are a queue that backs up.
            false if open > 1 => Some(judgement),
            _ => Some(Judgement {
                verdict: Verdict::Inconclusive,
                doubt: Some(Doubt::WithinOneStep),
                ..judgement
            }),
        };
    }
    let each_leaves_something =
        steps::in_place(summary, place.place).into_iter().any(|(_, kind, figures)| {
            kind.ended == kind.ended_outermost
                && of_stacks(figures, stacks).any(|blocks| {
                    blocks.steps >= MIN_STEPS_IN_A_ROW
                        && blocks.steps > kind.ended.saturating_sub(blocks.first_step)
                        && blocks.held_after(kind.ended) == blocks.total
                })
        });
    Some(match judgement.doubt {
        Some(Doubt::TooFewSteps) if each_leaves_something => {
            Judgement { verdict: Verdict::Growing, doubt: None, ..judgement }
        }
        _ => judgement,
    })
}

pub fn per_step(stacks: &[&StackSummary], place: &PlaceSummary, summary: &Summary) -> Vec<PerStep> {
    let kinds = steps::in_place(summary, place.place).into_iter();
    let found = kinds.filter_map(|(_, kind, figures)| {
        let holding: Vec<_> =
            of_stacks(figures, stacks).filter(|blocks| blocks.held_after(kind.ended).count > 0).collect();
        let held: Bytes = holding.iter().map(|blocks| blocks.held_after(kind.ended).bytes).sum();
        // Once memory has run out, later steps had nothing left to keep.
        let last = match place.out_of_memory.first {
            Some(_) => holding.iter().map(|blocks| blocks.last_step).max()?,
            None => kind.ended,
        };
        let count =
            last.checked_sub(holding.iter().map(|blocks| blocks.first_step).min()?)?.checked_add(1)?;
        Some(PerStep { step: kind.name.clone(), bytes: Bytes(held.0 / count), count })
    });
    found.collect()
}

fn of_stacks<'a>(
    figures: &'a StepFigures,
    stacks: &'a [&StackSummary],
) -> impl Iterator<Item = &'a Outlived> {
    figures.stacks.iter().filter(|blocks| stacks.iter().any(|stack| stack.stack == blocks.stack))
}
