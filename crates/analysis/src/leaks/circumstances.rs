//! What else the program did while a site gained.

use vramtrace_format::{Bytes, GpuWork, Holding, PlaceSummary, StackSummary, Window, Work};

use super::clock::{Clock, MIN_TIMED_SECONDS, Span, WindowGain, total};
use super::floor;
use super::kept::only_accumulates;
use super::loops::{self, Company, Loops, MAX_LAYERS, MAX_TENSORS};
use super::pace::PAUSES_TO_END;

/// Loading frees and launches at most this much for each block and byte that it keeps.
const LOADING_TURNOVER: f64 = 2.5;
/// Converting a tensor frees at most this many bytes for each that it keeps: two float32 copies of 4-bit weights.
const MAX_CONVERSION_TURNOVER: u64 = 16;
/// Without staging, a tensor takes an allocation, a copy and a synchronisation.
const TICKS_PER_LOADED_BLOCK: f64 = 3.0;
/// A model is loaded from at least this many stacks, or else from one.
const STACKS_OF_A_MODEL: usize = 4;
/// Work that begins within this share of the run of a first gain began with it.
pub const SAME_START_SHARE: f64 = 0.02;
/// A shorter pause may be the scheduler's, or the exit's.
const MIN_IDLE_SECONDS: f64 = 0.05;
/// A layer launches fewer kernels than this.
const MAX_LAUNCHES_PER_LAYER: u64 = 100;
/// How often a loop runs between two gains to be a loop of its own, and to be a long one.
const SHORT_LOOP_RUNS: f64 = 3.0;
const LONG_LOOP_RUNS: f64 = 8.0;

/// What ran between one gain and the next.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Round {
    /// A staging buffer and a kernel at most.
    Bare,
    /// More, but no loop.
    Flat,
    /// As a layer has over a few heads, or an optimiser over its temporaries.
    ShortLoop,
    /// As a request has over its layers.
    LongLoop,
}

/// How the run that is judged ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Normally,
    OutOfMemory,
    /// By an error, or on request: Ctrl-C can interrupt a load too.
    CutShort,
}

pub struct Circumstances<'a> {
    pub clock: &'a Clock<'a>,
    pub loops: &'a Loops,
    pub place: &'a PlaceSummary,
    /// The heap's stacks that freed blocks after holding them for a while.
    pub givers: &'a [&'a StackSummary],
    pub stacks: &'a [&'a StackSummary],
    pub gains: &'a [WindowGain],
    /// The most of those blocks that one stack made.
    pub repeats: u64,
    /// The gains stopped, and the program went on.
    pub has_ended: bool,
    pub ending: Ending,
    /// The recording began mid-run, so it does not show what was loaded before.
    pub is_joined: bool,
}

impl Circumstances<'_> {
    pub fn round(&self) -> Round {
        let pauses = self.repeats.saturating_sub(1).max(1);
        let runs = self.company().map_or(0.0, |company| company.runs) / pauses as f64;
        match () {
            _ if self.replays_graphs() => Round::LongLoop,
            _ if self.is_quiet() && !self.copies_in_and_out() => Round::Bare,
            _ if runs >= LONG_LOOP_RUNS || self.gpu_work().launches / pauses >= MAX_LAUNCHES_PER_LAYER => {
                Round::LongLoop
            }
            _ if runs >= SHORT_LOOP_RUNS => Round::ShortLoop,
            _ => Round::Flat,
        }
    }

    /// A request copies its input, computes, and copies its result. A load only uploads.
    fn copies_in_and_out(&self) -> bool {
        let (work, blocks) = (self.gpu_work(), self.blocks_of_all_stacks());
        work.copies as f64 >= 1.75 * blocks
            && work.launches as f64 >= blocks
            && self.windows().len() > 3
            && !self.is_first_load()
    }

    /// How many blocks were kept meanwhile, by this site or any other.
    pub fn blocks_of_all_stacks(&self) -> f64 {
        self.loops.accumulating_during(self.span()).1.max(total(self.gains).count as f64)
    }

    /// Little else was done while the gains were made.
    fn is_quiet(&self) -> bool {
        let exact = self.exact_span();
        let blocks = |span| self.loops.accumulating_during(span).1.max(total(self.gains).count as f64);
        if exact.is_some_and(|span| {
            self.windows().len() <= 3 && span.length() <= TICKS_PER_LOADED_BLOCK * blocks(span)
        }) {
            return true;
        }
        // The windows at either end have other work in them too.
        let (windows, gains) = match (self.windows(), self.gains) {
            ([_, inner @ .., _], [_, gains @ .., _]) if !inner.is_empty() => (inner, gains),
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
            || self.repeats > MAX_LAYERS
                && self.loops.begun_at(self.span().from, self.span().length() / 8.0, 0).is_some_and(goes_on);
        // A window's edge can part a staging buffer's free from its allocation, which hides what was kept.
        let kept_bytes = (kept.bytes - freed.bytes).max(total(gains).bytes);
        let frees_little = freed.bytes.0 as f64 <= LOADING_TURNOVER * kept_bytes.0 as f64;
        turnover(after) - turnover(before) <= LOADING_TURNOVER * kept_blocks
            && (self.is_from_many_stacks() || (frees_little || !has_freed) && !is_in_a_loop)
    }

    pub fn is_from_many_stacks(&self) -> bool {
        self.loops.accumulating_during(self.span()).0 >= STACKS_OF_A_MODEL
    }

    /// The most blocks that one of the stacks allocated, kept or not.
    pub fn most_allocated(&self) -> u64 {
        self.stacks.iter().map(|stack| stack.allocated.count).max().unwrap_or(0)
    }

    /// Stacks that had stopped allocating gave back at least half as much, little by little, as
    /// activations make way for gradients.
    pub fn replaces_other_blocks(&self) -> bool {
        let (first, last) = (self.gains[0].window, self.gains[self.gains.len() - 1].window);
        let lows = self.lows_of_finished(self.clock.end(first), last + 1);
        let gone = |from: usize, to: usize| (lows[from].bytes - lows[to].bytes).0;
        let (middle, last) = ((first + last) / 2, last.min(self.clock.shutdown.saturating_sub(1)).max(first));
        let gained = total(self.gains).bytes;
        let start = (first + 1).min(last);
        gained > Bytes(0) && gone(start, middle).min(gone(middle, last)) >= gained.0.div_ceil(8)
    }

    /// By the wall clock, the gains paused, ended or grew rare. A recording from release 1 counts no launches, so
    /// the program may have been working all the while.
    pub fn has_slowed_in_time(&self) -> bool {
        let time = |gain: &WindowGain| self.clock.windows[gain.window].end;
        let since = |index: usize| (self.clock.duration - time(&self.gains[index])).as_seconds();
        let longest =
            self.gains.windows(2).map(|pair| time(&pair[1]) - time(&pair[0])).max().unwrap_or_default();
        let (all, last) = (since(0), self.gains.len() - 1);
        let has_ended = since(last) > (PAUSES_TO_END * longest.as_seconds()).max(all / 10.0);
        let has_slowed = since(last * 3 / 4) > all * 0.6 || since(last.div_ceil(8)) > all * 0.96;
        let has_paused = longest.as_seconds() > (all / 8.0).max(MIN_TIMED_SECONDS);
        has_paused
            || has_ended && since(last) > MIN_IDLE_SECONDS
            || has_slowed && all > 2.0 * MIN_TIMED_SECONDS
    }

    /// The loop beside the gains had not run before them.
    pub fn has_a_new_loop(&self) -> bool {
        self.own_phase().is_some_and(|phase| phase.from >= self.span().from - self.slack())
    }

    /// The loop beside the gains did not run after them. If they came with launches alone, another loop took over.
    pub fn has_its_loop_ended(&self) -> bool {
        let end = self.span().to;
        match self.own_phase() {
            Some(phase) if phase.from < end - self.slack() || phase.to <= end + self.slack() => {
                phase.to <= end + self.slack()
            }
            _ => self.repeats > MAX_TENSORS && self.loops.begun_at(end, self.slack(), 0).is_some(),
        }
    }

    /// The span of the loop that ran beside the gains.
    pub fn own_phase(&self) -> Option<Span> {
        Some(self.company()?.span)
    }

    pub fn span(&self) -> Span {
        let windows = self.clock.span(self.gains);
        let within = |exact: Span| Span { from: windows.from.max(exact.from), to: windows.to.min(exact.to) };
        self.exact_span().map_or(windows, within)
    }

    /// Of all that the stacks allocated, if they kept it all.
    fn exact_span(&self) -> Option<Span> {
        let spans = self.stacks.iter().map(|stack| loops::span_of(stack));
        let all = spans.reduce(|a, b| Span { from: a.from.min(b.from), to: a.to.max(b.to) });
        all.filter(|_| self.stacks.iter().all(|stack| only_accumulates(stack)))
    }

    /// How far apart two things may be that happened together.
    pub fn slack(&self) -> f64 {
        let first = self.gains[0].window;
        let usual_pause = self.span().length() / self.repeats.max(MAX_LAYERS / 4) as f64;
        (SAME_START_SHARE * self.clock.end_of_work)
            .max(self.clock.end(first) - self.clock.start(first))
            .max(PAUSES_TO_END * usual_pause)
    }

    fn company(&self) -> Option<Company> {
        self.loops.during(self.span())
    }

    /// No model had been loaded before, so these may be its weights.
    pub fn is_first_load(&self) -> bool {
        let (first, gained) = (self.first_tick(), total(self.gains).bytes.0);
        self.loops.loaded_before(first) == 0.0
            && self.loops.bytes_before(first).0 < gained / 8
            && (!self.is_joined || self.freed().0 / MAX_CONVERSION_TURNOVER <= gained)
    }

    /// Stacks that had stopped allocating gave back at least half as much just then, as in a reload.
    pub fn took_the_place_of_others(&self) -> bool {
        let Span { from, to } = self.span();
        let window = |tick: f64| {
            self.clock.windows.partition_point(|window| (window.work_at_end.ticks() as f64) < tick)
        };
        let (before, after) = (window(from - self.slack()), window(to + self.slack()) + 1);
        let lows = self.lows_of_finished(from, after + 1);
        let most = lows.iter().skip(before).map(|low| low.bytes).max().unwrap_or_default();
        (most - lows[after].bytes).0 >= total(self.gains).bytes.0.div_ceil(2)
    }

    fn lows_of_finished(&self, tick: f64, windows: usize) -> Vec<Holding> {
        let finished = self.givers.iter().filter(|stack| stack.last_tick as f64 <= tick);
        floor::lows(windows, finished.map(|stack| &*stack.levels))
    }

    /// The first of the gains, as exactly as it is known.
    pub fn first_tick(&self) -> f64 {
        let pure = self.stacks.iter().filter(|stack| only_accumulates(stack));
        pure.map(|stack| stack.first_tick as f64).reduce(f64::min).unwrap_or(0.0).max(self.span().from)
    }

    /// The work that left nothing behind, before the gains and during them.
    pub fn turnover(&self) -> (f64, f64) {
        let (before, after) = self.work();
        // Launches close no window, so the first one may hold much work from before the first gain.
        let first = self.windows()[0];
        let whole = Span { from: before.ticks() as f64, to: first.work_at_end.ticks() as f64 };
        let share = whole.share_in(Span { from: 0.0, to: self.span().from });
        let launches = first.work_at_end.gpu.launches.saturating_sub(before.gpu.launches);
        let before = turnover(before) + share * launches as f64;
        (before, turnover(after) - before)
    }

    pub fn gpu_work(&self) -> GpuWork {
        let (Work { gpu: before, .. }, Work { gpu: after, .. }) = self.work();
        GpuWork {
            launches: after.launches.saturating_sub(before.launches),
            graph_launches: after.graph_launches.saturating_sub(before.graph_launches),
            copies: after.copies.saturating_sub(before.copies),
            synchronisations: after.synchronisations.saturating_sub(before.synchronisations),
        }
    }

    pub fn seconds(&self) -> f64 {
        (self.windows()[self.windows().len() - 1].end - self.windows()[0].end).as_seconds()
    }

    /// In this heap.
    pub fn freed(&self) -> Bytes {
        self.windows().iter().map(|window| window.freed.bytes).sum()
    }

    /// A graph is a whole request or step in one launch. The count is too coarse for a brief span.
    fn replays_graphs(&self) -> bool {
        self.windows().len() > 3 && self.gpu_work().graph_launches > self.repeats / 2
    }

    fn work(&self) -> (Work, Work) {
        (self.windows()[0].work_at_start, self.windows()[self.windows().len() - 1].work_at_end)
    }

    fn windows(&self) -> &[Window] {
        &self.clock.windows[self.gains[0].window..=self.gains[self.gains.len() - 1].window]
    }
}

fn turnover(work: Work) -> f64 {
    work.frees as f64 + work.gpu.launches as f64
}
