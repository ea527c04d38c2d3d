//! Whether a model fits on a card, and how far the length and the batch can go.

use vramtrace_format::Bytes;

use crate::{Card, Certainty, Estimate, Figure, Model, Verdict, Workload};

/// Engines differ in their activations by at least one part in this many.
const ACTIVATIONS_DOUBT: u64 = 10;
/// And so do quantisers in their weights.
const WEIGHTS_DOUBT: u64 = 33;
/// What comes from a config that is not understood may be anything up to double.
const GUESS_DOUBT: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    pub card: Card,
    /// The least that the driver is likely to leave.
    pub usable_bytes: Bytes,
    pub verdict: Verdict,
    /// At the workload's batch. `None` if the verdict cannot be "fits" at any.
    pub longest_context: Option<Limit>,
    /// At the workload's length.
    pub largest_batch: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub fits: u64,
    /// More than this does not fit. In between, it is too close to call.
    pub may_fit: u64,
    /// The model's positions end here, and not the memory.
    pub is_models_limit: bool,
}

impl Fit {
    pub fn new(model: &Model, workload: &Workload, estimate: &Estimate, card: Card) -> Self {
        let verdict_of = |workload: Workload| {
            model
                .estimate(&workload)
                .map_or(Verdict::DoesNotFit, |estimate| judge(model, &estimate, &workload, card))
        };
        let limit = |most: u64, verdict_at: &dyn Fn(u64) -> Verdict| {
            let fits = largest(most, |value| verdict_at(value) == Verdict::Fits);
            let may_fit = largest(most, |value| verdict_at(value) != Verdict::DoesNotFit);
            is_bounded(model, estimate).then_some(Limit { fits, may_fit, is_models_limit: false })
        };
        let (positions, tokens) = (model.max_positions(), Some(estimate.tokens));
        let at_length = |tokens| verdict_of(Workload { tokens: Some(tokens), ..workload.clone() });
        Self {
            card,
            usable_bytes: *card.usable().start(),
            verdict: judge(model, estimate, workload, card),
            longest_context: limit(positions.unwrap_or(Workload::MAX_TOKENS), &at_length)
                .map(|limit| Limit { is_models_limit: Some(limit.fits) == positions, ..limit }),
            largest_batch: limit(Workload::MAX_BATCH, &|batch| {
                verdict_of(Workload { batch, tokens, ..workload.clone() })
            }),
        }
    }
}

fn is_bounded(model: &Model, estimate: &Estimate) -> bool {
    has_known_weights(model)
        && estimate.requested().is_some_and(|requested| requested.certainty != Certainty::AtLeast)
}

fn has_known_weights(model: &Model) -> bool {
    model.stored.is_some() || !model.is_doubted()
}

fn judge(model: &Model, estimate: &Estimate, workload: &Workload, card: Card) -> Verdict {
    if !has_known_weights(model) {
        return Verdict::Unknown;
    }
    let activations_doubt = if model.is_doubted() { GUESS_DOUBT } else { ACTIVATIONS_DOUBT };
    let doubt = |figure: Option<Figure>, divisor: u64| {
        let inexact = figure.filter(|figure| figure.certainty != Certainty::Exact);
        Bytes(inexact.map_or(0, |figure| figure.bytes.0 / divisor))
    };
    let doubt = doubt(Some(estimate.weights), WEIGHTS_DOUBT)
        + doubt(estimate.kv, GUESS_DOUBT)
        + doubt(estimate.activations, activations_doubt)
        + doubt(estimate.buffers, ACTIVATIONS_DOUBT);
    let known = estimate.requested().unwrap_or(estimate.weights).bytes;
    match card.judge(known - doubt..=known + doubt, workload.context) {
        Verdict::Fits | Verdict::TooClose if !is_bounded(model, estimate) => Verdict::Unknown,
        verdict => verdict,
    }
}

/// The last value up to `most` for which `holds`, or zero.
fn largest(most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = high - (high - low) / 2;
        if holds(middle) { low = middle } else { high = middle - 1 }
    }
    low
}
