//! What a program's own steps add to a verdict. They tell where a request ends, which its calls
//! alone can only hint at.

use vramtrace_format::{Bytes, Outlived, PlaceSummary, StackSummary, StepFigures, StepId, Summary};

use super::judge::{Judge, Judgement};
use super::outcome::{EDGE_SHARE, MAX_WARM_UP_CYCLES};
use super::{Doubt, PerStep, Verdict};
use crate::steps;

/// So many requests in a row that each leave something for good are a leak.
const MIN_STEPS_IN_A_ROW: u64 = 3;
/// If only some do, it takes this many to see that they come evenly.
const MIN_SCATTERED_STEPS: u64 = 30;
/// Where in their span such steps lie on average: one half if they come evenly.
const MIN_MEAN_POSITION: f64 = 0.45;
/// They have stopped after this many times their usual pause.
const PAUSES_TO_STOP: f64 = 3.0;
/// They must span this share of all steps.
const MIN_SPAN: f64 = 0.15;

/// `None` if the site only holds blocks for as long as their steps last.
pub fn sharpen(
    judge: &Judge<'_>,
    judgement: Judgement,
    stacks: &[&StackSummary],
    place: &PlaceSummary,
    summary: &Summary,
) -> Option<Judgement> {
    if !judgement.gains.is_empty() && stacks.iter().all(|stack| stack.within_steps == stack.allocated.count) {
        let ended = summary.steps.kinds.iter().map(|kind| kind.ended_outermost).fold(0, u64::saturating_add);
        let open = summary.steps.open.iter().filter(|step| step.parent == StepId::NONE).count();
        // A token's KV pages and a connection's leak look alike: both outlive only the inner step.
        let outlives_inner_steps = steps::in_place(summary, place.place)
            .into_iter()
            .any(|(_, _, figures)| of_stacks(figures, stacks).next().is_some());
        return match stacks.iter().all(|stack| stack.live.count == 0) {
            true if ended > 1 && !outlives_inner_steps => None,
            // Steps that pile up are a queue that backs up.
            false if open > 1 => Some(judgement),
            _ => Some(Judgement {
                verdict: Verdict::Inconclusive,
                doubt: Some(Doubt::WithinOneStep),
                ..judgement
            }),
        };
    }
    // Steps are a better clock than calls, which other kinds of work make too.
    let outermost = steps::in_place(summary, place.place)
        .into_iter()
        .filter(|(_, kind, _)| kind.ended == kind.ended_outermost);
    let steady = outermost.flat_map(|(_, kind, figures)| {
        of_stacks(figures, stacks).filter(|blocks| is_kept_steadily(blocks, kind.ended))
    });
    let near_the_end = (1.0 - EDGE_SHARE) * judge.clock.end_of_work;
    let went_on = stacks.iter().any(|stack| stack.last_tick as f64 >= near_the_end);
    let is_leak = steady.map(|blocks| blocks.steps).max().is_some_and(|steps| {
        match (judgement.verdict, judgement.doubt) {
            (Verdict::Growing, _) | (_, Some(Doubt::LikeLoading)) | (Verdict::OneOff, _) => false,
            (Verdict::Plateau, _) | (_, Some(Doubt::Stopped)) => went_on || steps > MAX_WARM_UP_CYCLES,
            _ => true,
        }
    });
    Some(is_leak.then(|| judge.as_growing(stacks)).flatten().unwrap_or(judgement))
}

/// Steps left blocks behind at an even pace until the last of them, and none was given back.
fn is_kept_steadily(blocks: &Outlived, ended: u64) -> bool {
    let span = ended.saturating_sub(blocks.first_step).saturating_add(1);
    let mean_position =
        (blocks.sum_of_steps as f64 / blocks.steps as f64 - blocks.first_step as f64) / span as f64;
    let is_even = match blocks.steps >= span {
        true => blocks.steps >= MIN_STEPS_IN_A_ROW,
        false => {
            let usual_pause = span as f64 / blocks.steps as f64;
            blocks.steps >= MIN_SCATTERED_STEPS
                && mean_position >= MIN_MEAN_POSITION
                && ended.saturating_sub(blocks.last_step) as f64 <= PAUSES_TO_STOP * usual_pause
        }
    };
    is_even && span as f64 >= MIN_SPAN * ended as f64 && blocks.held_after(ended) == blocks.total
}

/// For the kinds of step that account for at least half of `gained`.
pub fn per_step(
    stacks: &[&StackSummary],
    gained: Bytes,
    place: &PlaceSummary,
    summary: &Summary,
) -> Vec<PerStep> {
    let found = steps::in_place(summary, place.place).into_iter().filter_map(|(_, kind, figures)| {
        let piles: Vec<_> = of_stacks(figures, stacks).filter(|blocks| blocks.most.count > 1).collect();
        let held: Bytes = piles.iter().map(|blocks| blocks.most.bytes).sum();
        let first = piles.iter().map(|blocks| blocks.first_step).min()?;
        let span = piles.iter().map(|blocks| blocks.most_at_step).max()?.checked_sub(first)?;
        let leaving = piles
            .iter()
            .map(|blocks| blocks.most_after_steps)
            .fold(0, u64::saturating_add)
            .min(span.saturating_add(1));
        // The last step that left something gets the usual pause after it, as the others have.
        let count = span.checked_add(span.checked_div(leaving.checked_sub(1)?)?)?;
        let bytes = Bytes(held.0.checked_div(count)?);
        (held.0 >= gained.0 / 2).then(|| PerStep { step: kind.name.clone(), bytes, count })
    });
    found.collect()
}

fn of_stacks<'a>(
    figures: &'a StepFigures,
    stacks: &'a [&StackSummary],
) -> impl Iterator<Item = &'a Outlived> {
    figures.stacks.iter().filter(|blocks| stacks.iter().any(|stack| stack.stack == blocks.stack))
}
