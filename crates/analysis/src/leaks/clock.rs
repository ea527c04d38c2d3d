//! Where a heap's windows lie in the run. The clock is the process's work and not time, so an idle
//! hour counts for nothing.

use std::ops::Range;

use vramtrace_format::{Holding, Nanos, Window, Work};

/// Shutdown may take this share of the work.
const SHUTDOWN_SHARE: f64 = 0.05;
const MAX_CALLS_PER_CLEANUP: u64 = 6;
/// Over a shorter span, the wall clock says more of the scheduler than of the program.
pub const MIN_TIMED_SECONDS: f64 = 0.1;

/// A stretch of the run, in [`Work::ticks`].
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: f64,
    pub to: f64,
}

impl Span {
    pub fn length(self) -> f64 {
        (self.to - self.from).max(1.0)
    }

    /// The share of this span that lies in `other`.
    pub fn share_in(self, other: Self) -> f64 {
        (self.to.min(other.to) - self.from.max(other.from)).max(0.0) / self.length()
    }
}

/// What one window added for good.
#[derive(Clone, Copy, Debug)]
pub struct WindowGain {
    pub window: usize,
    pub blocks: Holding,
}

pub fn total(gains: &[WindowGain]) -> Holding {
    let mut sum = Holding::default();
    gains.iter().for_each(|gain| sum += gain.blocks);
    sum
}

pub struct Clock<'a> {
    pub windows: &'a [Window],
    /// The window in which shutdown began. It is past the last if the heap had no call by then.
    pub shutdown: usize,
    /// The last window with an allocation.
    pub last_working: usize,
    /// Where the work ended.
    pub end_of_work: f64,
    /// Where the recording ended.
    pub duration: Nanos,
}

impl<'a> Clock<'a> {
    pub fn new(windows: &'a [Window], work: Work, duration: Nanos) -> Self {
        let last_working = windows.iter().rposition(|window| window.allocated.count > 0).unwrap_or(0);
        let is_cleanup = |before: &Work| {
            let live = |work: Work| work.allocations.saturating_sub(work.frees);
            work.ticks().saturating_sub(before.ticks()) / MAX_CALLS_PER_CLEANUP
                < live(*before).saturating_sub(live(work))
        };
        // A cleanup that saves or wipes each block before it frees it is shutdown, however long it takes.
        let work =
            windows.get(last_working).map(|window| window.work_at_end).filter(is_cleanup).unwrap_or(work);
        // Some programs wait for the GPU before each free, so synchronisations do not delay shutdown.
        let asked = |work: Work| work.ticks().saturating_sub(work.gpu.synchronisations) as f64;
        let reaching =
            |share| windows.partition_point(|window| asked(window.work_at_end) < share * asked(work));
        let last = windows.get(reaching(1.0)).filter(|window| asked(window.work_at_start) < asked(work));
        Self {
            windows,
            shutdown: reaching(1.0 - SHUTDOWN_SHARE),
            last_working,
            end_of_work: last.map_or(work, |window| window.work_at_end).ticks() as f64,
            duration,
        }
    }

    pub fn start(&self, window: usize) -> f64 {
        self.windows.get(window).map_or(self.end_of_work, |window| window.work_at_start.ticks() as f64)
    }

    pub fn end(&self, window: usize) -> f64 {
        self.windows.get(window).map_or(self.end_of_work, |window| window.work_at_end.ticks() as f64)
    }

    /// How many times as fast the work came in the `late` windows as in the `early` ones.
    pub fn traffic_rise(&self, early: Range<usize>, late: Range<usize>) -> f64 {
        let time = |window: usize| {
            self.windows.get(window).or(self.windows.last()).map_or(0.0, |window| window.start.as_seconds())
        };
        let is_timed = time(late.end) - time(early.start) >= MIN_TIMED_SECONDS;
        Some(self.seconds_per_tick(early) / self.seconds_per_tick(late))
            .filter(|rise| is_timed && rise.is_normal())
            .unwrap_or(1.0)
    }

    /// Without the fastest and the slowest eighth of the windows, so that a stall does not count.
    fn seconds_per_tick(&self, windows: Range<usize>) -> f64 {
        let windows =
            self.windows.get(windows.start..self.windows.len().min(windows.end + 1)).unwrap_or_default();
        let length = |pair: &[Window]| {
            let ticks = pair[1].work_at_start.ticks() as f64 - pair[0].work_at_start.ticks() as f64;
            ((pair[1].start - pair[0].start).as_seconds(), ticks.max(1.0))
        };
        let mut lengths: Vec<_> = windows.windows(2).map(length).collect();
        lengths.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let usual = &lengths[lengths.len() / 8..lengths.len() - lengths.len() / 8];
        usual.iter().map(|(seconds, _)| seconds).sum::<f64>()
            / usual.iter().map(|(_, ticks)| ticks).sum::<f64>()
    }

    /// From the first of some gains to the last.
    pub fn span(&self, gains: &[WindowGain]) -> Span {
        let window = |gain: Option<&WindowGain>| gain.map_or(0, |gain| gain.window);
        Span { from: self.start(window(gains.first())), to: self.end(window(gains.last())) }
    }

    /// The pause after each gain but the last.
    pub fn pauses(&self, gains: &[WindowGain]) -> Vec<f64> {
        gains.windows(2).map(|pair| self.start(pair[1].window) - self.start(pair[0].window)).collect()
    }
}
