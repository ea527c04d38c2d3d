//! Whether a site gained with the program's own cycle, or while it loaded, warmed up or made one pass
//! over a model.

use vramtrace_format::{Bytes, StackSummary};

use super::circumstances::{Circumstances, SAME_START_SHARE};
use super::clock::{Span, total};
use super::kept::only_accumulates;
use super::loops::{MAX_LAYERS, MAX_TENSORS};
use super::{Doubt, pace};

/// Any program may begin with this many blocks.
const FEW_LOADED_BLOCKS: u64 = 16;
/// How often a loop inside the cycle must run. A layer may loop over a few heads, and an optimiser makes
/// several temporaries for each tensor, so more is asked where other signs point to one pass.
const INNER_RUNS: f64 = 3.0;
const LONG_INNER_RUNS: f64 = 8.0;
/// A warm-up, one request for each batch size, takes fewer than this.
pub const MAX_WARM_UP_CYCLES: u64 = 100;
/// What is set up before this share of the work belongs to the start.
const START_SHARE: f64 = 0.1;

/// How the run that is judged ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Normally,
    OutOfMemory,
    WithAnError,
}

impl Circumstances<'_> {
    /// Why gains that went on until the end may still not have come with the program's cycle.
    pub fn doubt(&self, ending: Ending) -> Option<Doubt> {
        if pace::is_ever_larger(self.gains) && !self.replaces_other_blocks() {
            None
        } else if self.may_be_loading(ending) {
            Some(Doubt::LikeLoading)
        } else if self.replaces_other_blocks() || self.may_be_one_pass(ending) {
            Some(Doubt::LikeOnePass)
        } else {
            self.may_follow_the_load().then_some(Doubt::LikeCache)
        }
    }

    /// For gains that have ended: whether each of many requests gained, until the program turned to other work.
    pub fn stopped_with_its_work(&self) -> bool {
        let are_requests = match self.is_first_load() {
            true => self.repeats > MAX_TENSORS && !self.is_quiet(),
            false if self.repeats > MAX_TENSORS => {
                !self.is_quiet() || !self.has_many_sizes() && !self.is_uploading()
            }
            false => self.repeats > MAX_WARM_UP_CYCLES && self.has_inner_loop(INNER_RUNS),
        };
        let is_long =
            self.span().length() >= pace::MIN_SPAN * self.clock.end_of_work || self.repeats > MAX_TENSORS;
        // A buffer that is set up takes at most one kernel to fill it.
        let is_busy =
            self.turnover().1 + self.gpu_work().synchronisations as f64 >= 1.5 * self.repeats as f64;
        are_requests && is_busy && is_long && self.has_its_loop_ended() && !self.replaces_other_blocks()
    }

    /// For gains that have ended: whether they came with a loop that ended with them, as a backward pass
    /// does, or that had not run before, as an optimiser's first pass has not.
    pub fn may_have_been_one_pass(&self) -> bool {
        let (before, during) = self.turnover();
        let is_new = self.has_a_new_loop() && !self.has_inner_loop(LONG_INNER_RUNS);
        self.repeats <= MAX_TENSORS && before >= during / 2.0 && (self.has_its_loop_ended() || is_new)
    }

    /// Whether the gains were set-up, or came as some work began and died away while it went on.
    pub fn is_warm_up(&self) -> bool {
        let (span, whole, before) = (self.span(), self.clock.end_of_work, self.turnover().0);
        let is_early = before <= START_SHARE * whole;
        if self.repeats <= 1 && self.gains.len() == 1 {
            // Otherwise a stack that frees its blocks has missed one.
            return is_early
                || self
                    .stacks
                    .iter()
                    .all(|stack| only_accumulates(stack) || stack.allocated.count < FEW_LOADED_BLOCKS);
        } else if span.to <= SAME_START_SHARE * whole && self.repeats <= MAX_WARM_UP_CYCLES {
            return true;
        } else if self.is_quiet() && self.is_no_more_than_a_model() {
            let is_for_new_work = self
                .loops
                .begun_at(span.to, self.slack())
                .is_some_and(|work| work.to > span.to + self.slack());
            return is_early
                || is_for_new_work
                || self.took_the_place_of_others()
                || total(self.gains).count <= FEW_LOADED_BLOCKS / 2;
        } else if self.has_its_loop_ended() {
            // Nothing shows that more of that work would have kept less.
            let is_slight = self.repeats <= FEW_LOADED_BLOCKS / 2
                && total(self.gains).bytes.0 <= self.place.peak.bytes.0 / 20;
            let is_conversion = self.is_first_load()
                && (self.repeats <= MAX_LAYERS || self.is_uploading())
                && !self.has_inner_loop(LONG_INNER_RUNS);
            let is_first_pass =
                !self.has_inner_loop(INNER_RUNS) && self.loops.may_be_layers(self.repeats, self.first_tick());
            let is_reload = !self.has_inner_loop(INNER_RUNS)
                && self.repeats <= MAX_LAYERS
                && self.took_the_place_of_others();
            return self.has_a_new_loop()
                && span.to + self.slack() < whole
                && (is_slight || is_conversion || is_first_pass || is_reload);
        }
        // A cache takes its first block within its first few requests.
        let at_once = (LONG_INNER_RUNS * span.length() / self.repeats.max(1) as f64).min(self.slack());
        let first = self.first_tick();
        let of_loop = self
            .loops
            .begun_at(
                first,
                if self.stacks.iter().all(|stack| only_accumulates(stack)) { at_once } else { self.slack() },
            )
            .map(|work| work.to);
        let is_first_work = before <= SAME_START_SHARE * whole
            && (self.own_phase().is_none() || first - self.loops.loaded_before(first) <= at_once);
        let died_away = |to| pace::died_away(self.clock, self.gains, Span { to, ..span });
        is_first_work.then_some(whole).into_iter().chain(of_loop).any(died_away)
    }

    fn is_no_more_than_a_model(&self) -> bool {
        self.is_first_load() && self.repeats <= MAX_TENSORS
            || self.is_uploading()
            || self.repeats <= MAX_LAYERS
            || self.repeats <= MAX_TENSORS && self.freed().0 < total(self.gains).bytes.0 / 16
            || self.turnover().1 < self.repeats as f64 / 8.0
    }

    fn may_be_loading(&self, ending: Ending) -> bool {
        // A staging buffer is at least as large as the tensor that is made from it.
        let is_staged = self.is_first_load()
            && self.stacks.iter().all(|stack| only_accumulates(stack))
            && self.freed().0 >= total(self.gains).bytes.0 / 10 * 9;
        let was_cut_short = ending == Ending::WithAnError
            || ending == Ending::OutOfMemory && (self.freed() == Bytes(0) || is_staged);
        // Converting each tensor takes more temporaries than a quiet load has.
        let may_be_converting = !self.has_inner_loop(INNER_RUNS)
            && match self.is_from_many_stacks() {
                true => was_cut_short || self.has_slowed_in_time(),
                false => self.is_first_load() && (self.is_uploading() || was_cut_short && is_staged),
            };
        let most = match () {
            _ if !self.is_quiet() && !may_be_converting => 0,
            _ if self.is_uploading() && self.gpu_work().launches == 0 => u64::MAX,
            _ if was_cut_short || self.has_many_sizes() || self.is_uploading() && self.is_first_load() => {
                MAX_TENSORS
            }
            _ if self.has_slowed_in_time() => 2 * MAX_LAYERS,
            _ if self.is_from_many_stacks() => MAX_LAYERS,
            _ => FEW_LOADED_BLOCKS,
        };
        self.repeats <= most
    }

    /// About one copy for each block. A request copies its input and its result.
    fn is_uploading(&self) -> bool {
        let blocks = self.loops.accumulating_during(self.span()).1.max(total(self.gains).count as f64);
        (0.5 * total(self.gains).count as f64..=1.5 * blocks).contains(&(self.gpu_work().copies as f64))
    }

    fn may_be_one_pass(&self, ending: Ending) -> bool {
        let (before, during) = self.turnover();
        let is_last_phase = before >= during.max(self.repeats as f64)
            && (self.own_phase().is_none() || self.has_a_new_loop());
        let blocks = self.stacks.iter().map(|stack| stack.allocated.count).max().unwrap_or(0);
        let loaded_by = self.span().from + self.slack();
        let is_one_for_each = self.loops.is_number_loaded(blocks, loaded_by);
        let is_within_the_layers = match ending {
            Ending::Normally => self.loops.is_number_of_layers(blocks, loaded_by),
            _ => blocks <= self.loops.most_loaded(loaded_by).min(MAX_LAYERS),
        };
        (is_last_phase || is_one_for_each)
            && self.repeats <= MAX_TENSORS
            && !self.has_inner_loop(LONG_INNER_RUNS)
            || is_within_the_layers && !self.has_inner_loop(INNER_RUNS)
    }

    /// A free list or a cache takes its first block with the first request, and more at odd times: ever
    /// fewer, unless traffic rises. A leak that is as rare seldom begins at once.
    fn may_follow_the_load(&self) -> bool {
        const AT_ONCE_SHARE: f64 = 1.0 / 8.0;
        const RISEN_TRAFFIC: f64 = 1.25;
        let (span, windows) =
            (self.span(), self.gains[0].window..self.gains[self.gains.len() - 1].window + 1);
        let at_once = (AT_ONCE_SHARE * span.length() / self.gains.len() as f64)
            .max(SAME_START_SHARE / 2.0 * self.clock.end_of_work);
        let began_at_once = |stack: &&StackSummary| {
            let first = stack.first_tick as f64;
            let with_a_loop = self.loops.begun_at(first, at_once).is_some_and(|work| work.to >= span.to);
            only_accumulates(stack) && (with_a_loop || first - self.loops.loaded_before(first) <= at_once)
        };
        let middle = windows.start.midpoint(windows.end);
        let has_risen = self.clock.traffic_rise(windows.start..middle, middle..windows.end) >= RISEN_TRAFFIC;
        let leans_early = |sigmas| pace::leans_early(self.clock, self.gains, self.clock.end_of_work, sigmas);
        let has_signs = match pace::is_regular(self.clock, self.gains) {
            true => has_risen && leans_early(1.0),
            false => has_risen || leans_early(0.5),
        };
        has_signs && self.stacks.iter().any(began_at_once)
    }

    /// The loop beside the gains had not run before them.
    fn has_a_new_loop(&self) -> bool {
        self.own_phase().is_some_and(|phase| phase.from >= self.span().from - self.slack())
    }

    /// The loop beside the gains did not run after them. If they came with launches alone, another loop took over.
    fn has_its_loop_ended(&self) -> bool {
        let end = self.span().to;
        match self.own_phase() {
            Some(phase) if phase.from < end - self.slack() || phase.to <= end + self.slack() => {
                phase.to <= end + self.slack()
            }
            _ => self.repeats > MAX_TENSORS && self.loops.begun_at(end, self.slack()).is_some(),
        }
    }
}
