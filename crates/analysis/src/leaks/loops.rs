//! The work that a process repeats, as its stacks show it. It tells the program's own cycle, a request
//! or a training step, from the layers of one pass through a model.

use std::cmp::Reverse;

use vramtrace_format::{Bytes, StackSummary, Summary, Work};

use super::clock::Span;
use super::kept::only_accumulates;

/// No model is deeper than this, and few have more tensors than this.
pub const MAX_LAYERS: u64 = 128;
pub const MAX_TENSORS: u64 = 1024;
/// With fewer, a count that equals the number of layers may be chance.
pub const MIN_LAYERS: u64 = 12;
/// A stack is part of a loop if it has allocated this many times the most that it held.
const MIN_TURNOVER: u64 = 2;
/// "No leaks" takes this many repetitions, or in a program that frees nothing this many calls.
const MIN_REPEATS: u64 = 8;
const MIN_CALLS_WITHOUT_FREES: f64 = 32.0;
/// The busiest stacks are enough to tell the loops by.
pub const MAX_STACKS: usize = 1024;

/// The allocations of one stack, taken to be spread evenly over their span.
#[derive(Clone, Copy)]
struct Runs {
    count: u64,
    span: Span,
}

impl Runs {
    fn during(self, span: Span) -> f64 {
        self.count as f64 * self.span.share_in(span)
    }
}

pub struct Loops {
    /// The stacks that keep freeing what they allocate.
    churning: Vec<Runs>,
    /// Those that never do, as when they load weights.
    accumulating: Vec<Runs>,
    /// The largest that allocated once or twice, and when they last did.
    singles: Vec<(Bytes, f64)>,
    work: Work,
    most_steps: u64,
}

/// What the process was repeating during some span.
#[derive(Clone, Copy)]
pub struct Company {
    /// How often its typical loop ran in that time.
    pub runs: f64,
    /// From that loop's first run to its last.
    pub span: Span,
    count: u64,
}

impl Loops {
    pub fn new(summary: &Summary) -> Self {
        let busiest = |is_wanted: fn(&StackSummary) -> bool| {
            let stacks =
                summary.places.iter().flat_map(|place| &place.stacks).filter(|stack| is_wanted(stack));
            let mut runs: Vec<_> =
                stacks.map(|stack| Runs { count: stack.allocated.count, span: span_of(stack) }).collect();
            runs.sort_by_key(|runs| Reverse(runs.count));
            runs.truncate(MAX_STACKS);
            runs
        };
        let stacks = summary.places.iter().flat_map(|place| &place.stacks);
        let singles = stacks.filter(|stack| stack.allocated.count <= 2 && !stack.lifetimes.is_empty());
        let mut singles: Vec<_> = singles.map(|stack| (stack.most, stack.last_tick as f64)).collect();
        singles.sort_by_key(|(bytes, _)| Reverse(*bytes));
        singles.truncate(MAX_STACKS);
        Self {
            singles,
            churning: busiest(|stack| stack.allocated.bytes.0 / stack.most.0.max(1) >= MIN_TURNOVER),
            accumulating: busiest(|stack| only_accumulates(stack) && stack.allocated.count > 2),
            work: summary.work,
            most_steps: summary.steps.kinds.iter().map(|kind| kind.ended).max().unwrap_or(0),
        }
    }

    /// `None` if nothing was allocated and freed again meanwhile.
    pub fn during(&self, span: Span) -> Option<Company> {
        let mut active: Vec<_> = self.churning.iter().map(|runs| (runs.during(span), runs)).collect();
        active.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut remaining = active.iter().map(|(runs, _)| runs).sum::<f64>() / 2.0;
        let (runs, typical) = active.into_iter().find(|(runs, _)| {
            remaining -= runs;
            remaining <= 0.0
        })?;
        (runs >= 1.0).then_some(Company { runs, span: typical.span, count: typical.count })
    }

    /// The longest loop of at least `min_runs` that began within `slack` before `tick`, or soon after.
    pub fn begun_at(&self, tick: f64, slack: f64, min_runs: u64) -> Option<Span> {
        let begun = self
            .churning
            .iter()
            .filter(|runs| (runs.span.from - tick).abs() <= slack && runs.count >= min_runs);
        begun.map(|runs| runs.span).max_by(|a, b| a.to.total_cmp(&b.to))
    }

    /// How many stacks kept all that they allocated, through a fair part of `span`, and how many blocks that was.
    pub fn accumulating_during(&self, span: Span) -> (usize, f64) {
        let active = self
            .accumulating
            .iter()
            .filter(|runs| span.share_in(runs.span) >= 0.25)
            .map(|runs| runs.during(span));
        active.fold((0, 0.0), |(stacks, blocks), count| (stacks + 1, blocks + count))
    }

    /// The last tick before `tick` at which a stack finished loading.
    pub fn loaded_before(&self, tick: f64) -> f64 {
        self.accumulating.iter().map(|runs| runs.span.to).filter(|end| *end < tick).fold(0.0, f64::max)
    }

    /// What was set up in single blocks before `tick`.
    pub fn bytes_before(&self, tick: f64) -> Bytes {
        self.singles.iter().filter(|(_, last)| *last < tick).map(|(bytes, _)| *bytes).sum()
    }

    /// Whether `count` is the depth of a model that was loaded before `tick`: by a stack for each kind
    /// of tensor, or by one stack for all, with a few tensors beside the layers.
    pub fn is_number_of_layers(&self, count: u64, tick: f64) -> bool {
        const TENSORS_PER_LAYER: std::ops::RangeInclusive<u64> = 7..=16;
        const OTHER_TENSORS: u64 = 3;
        let fits = |loaded: u64| {
            loaded == count
                || TENSORS_PER_LAYER.contains(&(loaded / count)) && loaded % count <= OTHER_TENSORS
        };
        (MIN_LAYERS..=MAX_LAYERS).contains(&count) && self.loaded_counts(tick).any(fits)
    }

    /// How many blocks each stack loaded before `tick`.
    pub fn loaded_counts(&self, tick: f64) -> impl Iterator<Item = u64> {
        self.accumulating.iter().filter(move |runs| runs.span.to <= tick).map(|runs| runs.count)
    }

    /// Whether more than loading went on before `tick`.
    pub fn has_repeated_until(&self, tick: f64) -> bool {
        let span = Span { from: 0.0, to: tick };
        self.during(span).is_some_and(|company| {
            company.runs >= MIN_REPEATS as f64 * self.accumulating_during(span).1.max(1.0)
        })
    }

    /// Whether the program repeated its cycle often enough after `tick` for a leak to have shown.
    pub fn has_repeated_since(&self, tick: f64) -> bool {
        let rest = Span { from: tick, to: self.work.ticks() as f64 };
        let has_stepped = self.most_steps as f64 * rest.length() / rest.to.max(1.0)
            >= MIN_REPEATS as f64 / 2.0
            && self.most_steps >= MIN_REPEATS;
        let is_cycle = |company: Company| {
            // The forward and the backward pass of one step each loop over the layers, one after the other,
            // and a forward pass holds a block for each.
            let is_other_pass =
                |runs: &Runs| runs.count == company.count && runs.span.share_in(company.span) < 0.5;
            let is_held = |runs: &Runs| runs.count == company.count && runs.span.share_in(company.span) > 0.5;
            // A program that waits for its results does so in each cycle.
            let waits = self.work.gpu.copies.saturating_add(self.work.gpu.synchronisations);
            let has_seldom_waited =
                (1..MIN_REPEATS / 2).contains(&waits) && self.work.gpu.launches / 2 >= company.count;
            let may_be_layers = company.count <= MAX_LAYERS
                && (has_seldom_waited
                    || self.churning.iter().any(is_other_pass)
                    || self.accumulating.iter().any(is_held));
            company.runs >= MIN_REPEATS as f64
                && !may_be_layers
                && !self.is_number_of_layers(company.count, company.span.from)
        };
        let last_allocation = self.churning.iter().map(|runs| runs.span.to).fold(tick, f64::max);
        // After a loop that allocated, a few launches may be the rest of the same pass.
        let least_calls = MIN_CALLS_WITHOUT_FREES
            + self.during(Span { from: 0.0, ..rest }).map_or(0.0, |company| company.span.length());
        let has_worked_in_place =
            (rest.to - last_allocation).min(self.work.gpu.calls() as f64) >= least_calls;
        has_stepped || has_worked_in_place || self.during(rest).is_some_and(is_cycle)
    }
}

pub fn span_of(stack: &StackSummary) -> Span {
    Span { from: stack.first_tick as f64 - 1.0, to: stack.last_tick as f64 }
}
