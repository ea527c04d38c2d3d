//! What the program was doing while a site gained: loading, one pass over a model, or its own cycle.

use vramtrace_format::{Bytes, Holding, PlaceSummary, StackSummary, Window, Work};

use super::clock::{Clock, MIN_TIMED_SECONDS, Span, WindowGain, total};
use super::kept::only_accumulates;
use super::loops::{self, Company, Loops, MAX_LAYERS, MAX_TENSORS};
use super::pace::{self, PAUSES_TO_END};
use super::{Doubt, floor};

/// Loading frees and launches at most this much for each block and byte that it keeps.
const LOADING_TURNOVER: f64 = 2.5;
/// Without staging, a tensor takes an allocation, a copy and a synchronisation.
const TICKS_PER_LOADED_BLOCK: f64 = 3.0;
/// A model is loaded from at least this many stacks, or else from one.
const STACKS_OF_A_MODEL: usize = 4;
/// Any program may begin with this many blocks.
const FEW_LOADED_BLOCKS: u64 = 16;
/// How often a loop inside the cycle must run. An optimiser makes several temporaries for each tensor,
/// so more is asked of a run's last phase.
const INNER_RUNS: f64 = 3.0;
const INNER_RUNS_OF_LAST_PHASE: f64 = 8.0;
/// A warm-up, one request for each batch size, takes fewer than this.
pub const MAX_WARM_UP_CYCLES: u64 = 100;
/// Work that begins within this share of the run of a first gain began with it.
const SAME_START_SHARE: f64 = 0.02;
/// A shorter pause may be the scheduler's, or the exit's.
const MIN_IDLE_SECONDS: f64 = 0.05;

/// How the run that is judged ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Normally,
    OutOfMemory,
    WithAnError,
}

/// The circumstances of one site's gains.
pub struct Circumstances<'a> {
    pub clock: &'a Clock<'a>,
    pub loops: &'a Loops,
    pub place: &'a PlaceSummary,
    pub stacks: &'a [&'a StackSummary],
    pub gains: &'a [WindowGain],
    /// The most of those blocks that one stack made.
    pub repeats: u64,
}

impl Circumstances<'_> {
    /// Why gains that went on until the end may still not have come with the program's cycle.
    pub fn doubt(&self, ending: Ending) -> Option<Doubt> {
        if self.may_be_loading(ending) {
            Some(Doubt::LikeLoading)
        } else if self.replaces_other_blocks() || self.may_be_one_pass() {
            Some(Doubt::LikeOnePass)
        } else {
            self.may_follow_the_load().then_some(Doubt::LikeCache)
        }
    }

    /// Whether each of many requests gained, until the program turned to other work.
    pub fn stopped_with_its_work(&self) -> bool {
        self.repeats > MAX_WARM_UP_CYCLES
            && self.own_phase().is_some_and(|phase| phase.to <= self.span().to + self.slack())
            && (self.repeats > MAX_TENSORS || self.has_inner_loop(INNER_RUNS))
            && !self.is_quiet()
            && !self.replaces_other_blocks()
    }

    /// Whether the gains were loading, or came as some work began and died away while it went on.
    pub fn is_warm_up(&self) -> bool {
        if self.repeats <= 1 && self.gains.len() == 1 || self.is_quiet() {
            return true;
        }
        let (span, whole) = (self.span(), self.clock.end_of_work);
        let first = self.windows()[0];
        let is_first_work = turnover(first.work_at_start) <= SAME_START_SHARE * whole;
        let of_run = is_first_work.then_some(whole);
        let of_loop = self.loops.begun_at(span.from, self.slack()).map(|work| work.to);
        let died_away = |to| pace::died_away(self.clock, self.gains, Span { to, ..span });
        // A loader that converts each tensor has a loop of its own, which ends with it.
        let is_its_own =
            |phase: Span| phase.from >= span.from - self.slack() && phase.to <= span.to + self.slack();
        let is_one_pass = self.repeats <= MAX_LAYERS
            && self.own_phase().is_some_and(is_its_own)
            && span.to + self.slack() < whole
            && !self.has_inner_loop(INNER_RUNS);
        is_one_pass || of_run.into_iter().chain(of_loop).any(died_away)
    }

    /// Little else was done while the gains were made.
    pub fn is_quiet(&self) -> bool {
        let own = self
            .stacks
            .iter()
            .map(|stack| loops::span_of(stack))
            .reduce(|a, b| Span { from: a.from.min(b.from), to: a.to.max(b.to) });
        let exact = own.filter(|_| self.stacks.iter().all(|stack| only_accumulates(stack)));
        let blocks = |span| self.loops.accumulating_during(span).1.max(total(self.gains).count as f64);
        if exact.is_some_and(|span| {
            self.windows().len() <= 3 && span.length() <= TICKS_PER_LOADED_BLOCK * blocks(span)
        }) {
            return true;
        }
        // The windows at either end have other work in them too.
        let windows = match self.windows() {
            [_, inner @ .., _] if !inner.is_empty() => inner,
            all => all,
        };
        let (before, after) = (windows[0].work_at_start, windows[windows.len() - 1].work_at_end);
        let kept_blocks = (after.allocations as f64 - after.frees as f64)
            - (before.allocations as f64 - before.frees as f64)
            + 1.0;
        let (mut kept, mut freed) = <(Holding, Holding)>::default();
        for window in windows {
            kept += window.allocated;
            freed += window.freed;
        }
        // Loading comes before the program's loop or interrupts it, however light that loop is.
        let goes_on = |work: Span| work.share_in(self.span()) < 0.75;
        let has_freed = after.frees as f64 - before.frees as f64 >= kept_blocks / 2.0;
        let is_in_a_loop = has_freed && self.own_phase().is_some_and(goes_on)
            || self.repeats > MAX_WARM_UP_CYCLES
                && self.loops.begun_at(self.span().from, self.span().length() / 8.0).is_some_and(goes_on);
        let frees_little = freed.bytes.0 as f64 <= LOADING_TURNOVER * (kept.bytes - freed.bytes).0 as f64;
        turnover(after) - turnover(before) <= LOADING_TURNOVER * kept_blocks
            && (self.is_from_many_stacks() || frees_little && !is_in_a_loop)
    }

    fn is_from_many_stacks(&self) -> bool {
        self.loops.accumulating_during(self.span()).0 >= STACKS_OF_A_MODEL
    }

    fn may_be_loading(&self, ending: Ending) -> bool {
        let is_many_stacks = self.is_from_many_stacks();
        let has_freed = self.windows().iter().any(|window| window.freed.count > 0);
        let was_cut_short = ending == Ending::WithAnError || ending == Ending::OutOfMemory && !has_freed;
        // Converting each tensor takes more temporaries than a quiet load has.
        let may_be_converting = is_many_stacks
            && !self.has_inner_loop(INNER_RUNS)
            && (was_cut_short || self.has_slowed_in_time());
        let most = match () {
            _ if pace::is_ever_larger(self.gains) || !self.is_quiet() && !may_be_converting => 0,
            _ if self.only_copies() => u64::MAX,
            _ if was_cut_short || self.has_many_sizes() => MAX_TENSORS,
            _ if self.has_slowed_in_time() => 2 * MAX_LAYERS,
            _ if is_many_stacks => MAX_LAYERS,
            _ => FEW_LOADED_BLOCKS,
        };
        self.repeats <= most
    }

    /// Each block was copied to, and no kernel ran.
    fn only_copies(&self) -> bool {
        let [before, after] =
            [self.windows()[0].work_at_start.gpu, self.windows()[self.windows().len() - 1].work_at_end.gpu];
        after.launches == before.launches
            && after.copies.saturating_sub(before.copies) >= total(self.gains).count.div_ceil(2)
    }

    /// As a model's matrices and vectors have.
    fn has_many_sizes(&self) -> bool {
        let sizes = self.gains.iter().map(|gain| gain.blocks.bytes.0 / gain.blocks.count.max(1));
        sizes.clone().max().zip(sizes.min()).is_some_and(|(largest, least)| largest / 2 > least)
    }

    /// For gains that have ended: whether they came with a loop that ended with them, as a backward pass
    /// does, or that had not run before, as an optimiser's first pass has not.
    pub fn may_have_been_one_pass(&self) -> bool {
        let (span, slack) = (self.span(), self.slack());
        let is_first_work = turnover(self.windows()[0].work_at_start) < self.turnover() / 2.0;
        let is_new =
            |phase: Span| phase.from >= span.from - slack && !self.has_inner_loop(INNER_RUNS_OF_LAST_PHASE);
        let is_pass = |phase: Span| phase.to <= span.to + slack || is_new(phase);
        self.repeats <= MAX_TENSORS && !is_first_work && self.own_phase().is_some_and(is_pass)
    }

    fn may_be_one_pass(&self) -> bool {
        let span = self.span();
        let (before, during) = (turnover(self.windows()[0].work_at_start), self.turnover());
        let is_last_phase = before >= during.max(self.repeats as f64)
            && self.company().is_none_or(|company| company.span.from >= span.from - self.slack());
        if is_last_phase {
            self.repeats <= MAX_TENSORS && !self.has_inner_loop(INNER_RUNS_OF_LAST_PHASE)
        } else {
            let depth = self.stacks.iter().map(|stack| stack.allocated.count).max().unwrap_or(0);
            self.loops.is_number_of_layers(depth, span.from + self.slack())
                && !self.has_inner_loop(INNER_RUNS)
        }
    }

    /// Stacks that had stopped allocating gave back at least half as much, little by little, as
    /// activations make way for gradients.
    fn replaces_other_blocks(&self) -> bool {
        let (first, last) = (self.gains[0].window, self.gains[self.gains.len() - 1].window);
        let finished =
            self.place.stacks.iter().filter(|stack| stack.last_tick as f64 <= self.clock.end(first));
        let lows = floor::lows(last + 1, finished.map(|stack| &*stack.levels));
        let gone = |from: usize, to: usize| (lows[from].bytes - lows[to].bytes).0;
        let (middle, last) = ((first + last) / 2, last.min(self.clock.shutdown.saturating_sub(1)).max(first));
        let gained = total(self.gains).bytes;
        let start = (first + 1).min(last);
        gained > Bytes(0) && gone(start, middle).min(gone(middle, last)) >= gained.0.div_ceil(8)
    }

    /// A free list or a cache takes its first block with the first request, and more at odd times: ever
    /// fewer, unless traffic rises. A leak that is as rare seldom begins at once.
    fn may_follow_the_load(&self) -> bool {
        const AT_ONCE_SHARE: f64 = 1.0 / 8.0;
        const RISEN_TRAFFIC: f64 = 1.25;
        let (span, windows) =
            (self.span(), self.gains[0].window..self.gains[self.gains.len() - 1].window + 1);
        let at_once = AT_ONCE_SHARE * span.length() / self.gains.len() as f64;
        let began_at_once = |stack: &&StackSummary| {
            let first = stack.first_tick as f64;
            let with_a_loop = self.loops.begun_at(first, at_once).is_some_and(|work| work.to >= span.to);
            only_accumulates(stack) && (with_a_loop || first - self.loops.loaded_before(first) <= at_once)
        };
        let middle = windows.start.midpoint(windows.end);
        !pace::is_regular(self.clock, self.gains)
            && !pace::is_ever_larger(self.gains)
            && self.stacks.iter().any(began_at_once)
            && (self.clock.traffic_rise(windows.start..middle, middle..windows.end) >= RISEN_TRAFFIC
                || pace::leans_early(self.clock, self.gains, self.clock.end_of_work, 0.5))
    }

    /// By the wall clock, the gains ended or grew rare. A recording from release 1 counts no launches, so
    /// the program may have been working all the while.
    fn has_slowed_in_time(&self) -> bool {
        let time = |gain: &WindowGain| self.clock.windows[gain.window].end;
        let since = |index: usize| (self.clock.duration - time(&self.gains[index])).as_seconds();
        let longest =
            self.gains.windows(2).map(|pair| time(&pair[1]) - time(&pair[0])).max().unwrap_or_default();
        let (all, last) = (since(0), self.gains.len() - 1);
        let has_ended = since(last) > (PAUSES_TO_END * longest.as_seconds()).max(all / 10.0);
        let has_slowed = since(last * 3 / 4) > all * 0.6 || since(last.div_ceil(8)) > all * 0.96;
        has_ended && since(last) > MIN_IDLE_SECONDS || has_slowed && all > 2.0 * MIN_TIMED_SECONDS
    }

    fn has_inner_loop(&self, min_runs: f64) -> bool {
        let (first, last) = (self.windows()[0], self.windows()[self.windows().len() - 1]);
        let launches = last.work_at_end.gpu.launches.saturating_sub(first.work_at_start.gpu.launches);
        loops::has_inner_loop(self.company(), launches, self.repeats.saturating_sub(1).max(1), min_runs)
    }

    /// The span of the loop that ran beside the gains.
    fn own_phase(&self) -> Option<Span> {
        Some(self.company()?.span)
    }

    fn company(&self) -> Option<Company> {
        self.loops.during(self.span())
    }

    fn span(&self) -> Span {
        self.clock.span(self.gains)
    }

    /// How far apart two things may be that happened together.
    fn slack(&self) -> f64 {
        let first = self.gains[0].window;
        let usual_pause = self.span().length() / self.repeats.max(MAX_LAYERS / 4) as f64;
        (SAME_START_SHARE * self.clock.end_of_work)
            .max(self.clock.end(first) - self.clock.start(first))
            .max(PAUSES_TO_END * usual_pause)
    }

    fn turnover(&self) -> f64 {
        let windows = self.windows();
        turnover(windows[windows.len() - 1].work_at_end) - turnover(windows[0].work_at_start)
    }

    fn windows(&self) -> &[Window] {
        &self.clock.windows[self.gains[0].window..=self.gains[self.gains.len() - 1].window]
    }
}

/// The work that leaves nothing behind.
fn turnover(work: Work) -> f64 {
    work.frees as f64 + work.gpu.launches as f64
}
