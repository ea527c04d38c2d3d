//! Says whether a series of lasting gains was still going on at shutdown.
//!
//! The clock is the number of allocations, not time: idle hours then count for nothing, and a slow
//! load of the weights is as short as the work that it does. Each test compares the series with
//! itself, so none depends on sizes or speeds.

use vramtrace_format::{Holding, Nanos, Window};

use super::Doubt;

/// Growth has stopped once it has been quiet for this many times its longest pause.
const PAUSES_TO_STOP: f64 = 2.5;
/// …but it takes this share of the run to be sure.
const SHARE_TO_BE_SURE: f64 = 0.10;
/// Growth must have lasted this share of the run.
const MIN_SPAN: f64 = 0.15;
/// …and have happened on this many separate occasions.
const MIN_EPISODES: usize = 4;
/// Gains that are this much closer than the longest pause are one occasion.
const EPISODE_DIVISOR: f64 = 8.0;
/// A first gain this many times the usual one is warm-up.
const WARM_UP_FACTOR: u64 = 10;
/// Steady growth has half its gains in the second half of its span. With less than these shares,
/// beyond chance, it is slowing or has all but stopped.
const SLOWING_SHARE: f64 = 0.35;
const SETTLED_SHARE: f64 = 0.08;
const SIGMAS: f64 = 3.0;
/// A shorter pause may be the scheduler's, or the exit's.
const MIN_IDLE_SECONDS: f64 = 0.05;
/// Over a shorter span, the wall clock says more of the scheduler than of the program.
const MIN_TIMED_SECONDS: f64 = 1.0;

pub struct Clock<'a> {
    pub windows: &'a [Window],
    /// The allocations before each window, and last their total.
    before: Vec<f64>,
}

impl<'a> Clock<'a> {
    pub fn new(windows: &'a [Window]) -> Self {
        let running = windows.iter().scan(0.0, |sum, window| {
            *sum += window.allocated.count as f64;
            Some(*sum)
        });
        Self { windows, before: [0.0].into_iter().chain(running).collect() }
    }

    pub fn start(&self, window: usize) -> f64 {
        self.before[window.min(self.windows.len())]
    }

    pub fn end(&self, window: usize) -> f64 {
        self.start(window + 1)
    }

    pub fn total(&self) -> f64 {
        self.start(usize::MAX)
    }

    /// The windows in which shutdown may have begun: those of the last few allocations.
    pub fn shutdown_candidates(&self) -> std::ops::RangeInclusive<usize> {
        const LAST_SHARE: f64 = 0.05;
        let reaching =
            |activity: f64| self.before.partition_point(|before| *before < activity).saturating_sub(1);
        let last = reaching(self.total());
        reaching(self.total() * (1.0 - LAST_SHARE)).min(last.saturating_sub(1))..=last
    }

    /// Whether nothing was gained for conspicuously long before `until`, by the wall clock.
    pub fn was_idle_after(&self, gains: &[WindowGain], until: Nanos) -> bool {
        let time = |gain: &WindowGain| self.windows[gain.window];
        let longest =
            gains.windows(2).map(|pair| time(&pair[1]).end - time(&pair[0]).start).max().unwrap_or_default();
        let quiet = gains.last().map_or(0.0, |last| (until - time(last).end).as_seconds());
        quiet > MIN_IDLE_SECONDS
            && quiet > PAUSES_TO_STOP * longest.as_seconds()
            && quiet > SHARE_TO_BE_SURE * until.as_seconds()
    }
}

/// What one window added for good.
#[derive(Clone, Copy, Debug)]
pub struct WindowGain {
    pub window: usize,
    pub blocks: Holding,
}

pub enum Growth<'s> {
    /// These are the gains after warm-up.
    Steady(&'s [WindowGain]),
    Unsure(Doubt, &'s [WindowGain]),
    Stopped,
}

/// `gains` are in order, and nothing is known of the windows after `horizon`.
pub fn classify<'s>(clock: &Clock<'_>, gains: &'s [WindowGain], horizon: usize) -> Growth<'s> {
    let gains = without_warm_up(gains);
    let [first, .., last] = gains else { return Growth::Stopped };
    let pauses: Vec<_> =
        gains.windows(2).map(|pair| clock.start(pair[1].window) - clock.start(pair[0].window)).collect();
    let longest_pause = pauses.iter().copied().fold(1.0, f64::max);
    let quiet = clock.end(horizon) - clock.end(last.window);
    let episode_starts: Vec<_> =
        (1..gains.len()).filter(|index| pauses[index - 1] * EPISODE_DIVISOR >= longest_pause).collect();
    let episodes = episode_starts.len() + 1;
    let late_share = late_share(clock, gains, horizon, episodes);

    let doubt = if quiet > PAUSES_TO_STOP * longest_pause {
        if quiet >= SHARE_TO_BE_SURE * clock.total() || gains.len() < MIN_EPISODES {
            return Growth::Stopped;
        }
        Doubt::JustStopped
    } else if episodes < MIN_EPISODES {
        // One long pause, as between warm-up and a leak that starts late, hides the rhythm after it.
        let last_episode = &gains[episode_starts.last().copied().unwrap_or(1)..];
        match classify(clock, last_episode, horizon) {
            Growth::Stopped if gains.len() < 3 || late_share < SETTLED_SHARE => return Growth::Stopped,
            Growth::Stopped => Doubt::TooFewSteps,
            growth => return growth,
        }
    } else if late_share < SETTLED_SHARE {
        return Growth::Stopped;
    } else if late_share < SLOWING_SHARE {
        Doubt::Slowing
    } else if clock.end(horizon) - clock.start(first.window) < MIN_SPAN * clock.total() {
        Doubt::JustBegan
    } else {
        return Growth::Steady(gains);
    };
    Growth::Unsure(doubt, gains)
}

pub fn without_warm_up(gains: &[WindowGain]) -> &[WindowGain] {
    let mut sizes: Vec<_> = gains.iter().map(|gain| gain.blocks.bytes.0).collect();
    sizes.sort_unstable();
    let limit = sizes
        .get(sizes.len().saturating_sub(1) / 2)
        .map_or(0, |median| median.saturating_mul(WARM_UP_FACTOR));
    &gains[gains.iter().take_while(|gain| gain.blocks.bytes.0 > limit).count()..]
}

/// The share of the gains that came in the second half of their span, by whichever clock makes it
/// larger. It is one half if the shortfall could be chance.
fn late_share(clock: &Clock<'_>, gains: &[WindowGain], horizon: usize, episodes: usize) -> f64 {
    let count = |gain: &WindowGain| gain.blocks.count as f64;
    let blocks: f64 = gains.iter().map(count).sum();
    let share = |position: &dyn Fn(usize) -> f64| {
        let middle = (position(gains[0].window) + position(horizon)) / 2.0;
        gains.iter().filter(|gain| position(gain.window) >= middle).map(count).sum::<f64>() / blocks
    };
    let by_time = share(&|window| clock.windows[window].start.as_seconds());
    let lasted = (clock.windows[horizon].end - clock.windows[gains[0].window].start).as_seconds();
    let share =
        share(&|window| clock.start(window)).max(if lasted >= MIN_TIMED_SECONDS { by_time } else { 0.0 });
    // Blocks that come in batches are no more evidence than their batches.
    let is_batched =
        gains.iter().all(|gain| gain.blocks.count > 1) && 2 * gains.len() < horizon - gains[0].window;
    let trials =
        if is_batched || gains.iter().all(|gain| gain.blocks.count == 1) { episodes as f64 } else { blocks };
    if (0.5 - share) * 2.0 * trials.sqrt() >= SIGMAS { share } else { 0.5 }
}
