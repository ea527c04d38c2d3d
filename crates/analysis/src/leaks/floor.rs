//! The floor of a site that frees its blocks: the least that it held in each window. It rises under a
//! queue that backs up, and under a buffer that is replaced by a larger one again and again.

use vramtrace_format::{Bytes, Holding, Level, StackSummary};

use super::Doubt;
use super::clock::{Clock, Span, WindowGain, total};
use super::pace::{self, Pace};
use crate::trend;

/// A workspace is at most this many blocks. A KV cache is more.
pub const FEW_BLOCKS: u64 = 3;
/// A workspace that follows the largest request so far is regrown fewer times than this.
const MIN_REGROWTHS: usize = 12;
/// A buffer that doubles must have done so this many times at the pace of the work, within this factor.
const MIN_DOUBLINGS: usize = 4;
const DOUBLING_FACTOR: f64 = 1.25;
/// Growing by this factor after the first eighth of the work is too much to pass.
const SUSPICIOUS_GROWTH: u64 = 3;
/// How much longer blocks live in the last quarter than in the second. For a queue that backs up from
/// nothing the factor is 2.3, and 1.4 from the third quarter.
const BACKLOG_WAIT: f64 = 1.7;
const BACKLOG_WAIT_IN_TIME: f64 = 1.5;
const SUSPICIOUS_WAIT: f64 = 1.25;
const STILL_RISING: f64 = 1.15;

pub struct Rise {
    pub doubt: Option<Doubt>,
    pub gains: Vec<WindowGain>,
    /// `None` if the number of blocks did not grow.
    pub blocks_gained: Option<u64>,
}

/// The least that some stacks held together in each window.
pub fn lows<'a>(windows: usize, all_levels: impl Iterator<Item = &'a [Level]>) -> Vec<Holding> {
    summed(windows, all_levels, |level| level.low)
}

fn summed<'a>(
    windows: usize,
    all_levels: impl Iterator<Item = &'a [Level]>,
    pick: fn(&Level) -> Holding,
) -> Vec<Holding> {
    let mut sums = vec![Holding::default(); windows];
    for levels in all_levels.filter(|levels| !levels.is_empty()) {
        let (mut levels, mut carried) = (levels.iter().peekable(), Holding::default());
        for (window, sum) in sums.iter_mut().enumerate() {
            let level = levels.next_if(|level| usize::from(level.window) <= window);
            *sum += level.map_or(carried, pick);
            carried = level.map_or(carried, |level| level.last);
        }
    }
    sums
}

/// `None` if the floor of these stacks did not keep rising until shutdown.
pub fn rise(clock: &Clock<'_>, stacks: &[&StackSummary]) -> Option<Rise> {
    let levels = || stacks.iter().map(|stack| &*stack.levels);
    let floor = until_shutdown(clock, lows(clock.windows.len() + 1, levels()));
    let blocks = floor.iter().map(|low| low.count).max()?;
    let sizes = stacks.iter().map(|stack| stack.allocated.count).fold(0, u64::saturating_add);
    let of_backlog = (blocks > FEW_BLOCKS).then(|| backlog(clock, stacks, &floor)).flatten();
    // A history is copied into its successor. A buffer that goes first may be one size in a sweep.
    let goes_first =
        lows(floor.len(), levels()).iter().zip(&floor).filter(|(low, filled)| low != filled).count()
            >= MIN_REGROWTHS;
    let of_regrowth = || {
        regrowth(clock, &floor, sizes)
            .map(|rise| Rise { doubt: rise.doubt.or(goes_first.then_some(Doubt::LikeOneRequest)), ..rise })
    };
    of_backlog.or_else(of_regrowth).or_else(|| {
        // A buffer that is freed before its successor is made has no floor, and nor has a temporary.
        let held = until_shutdown(clock, summed(clock.windows.len() + 1, levels(), |level| level.last));
        let Some(rise) = regrowth(clock, &held, sizes) else { return may_double_again(clock, stacks, &held) };
        let is_no_temporary = sizes <= 2 * MIN_REGROWTHS as u64 && drawdown(&held) == Bytes(0);
        let is_clear = rise.gains.len() >= MIN_REGROWTHS && stands_out(&held, &rise.gains);
        match () {
            _ if is_no_temporary && !goes_first => Some(rise),
            _ => (is_clear || is_no_temporary).then_some(Rise { doubt: Some(Doubt::LikeOneRequest), ..rise }),
        }
    })
}

/// Windows can be too coarse to show each doubling. The totals still do, as all the sizes then add up to
/// little more than the last.
fn may_double_again(clock: &Clock<'_>, stacks: &[&StackSummary], held: &[Holding]) -> Option<Rise> {
    let [stack] = stacks else { return None };
    let has_doubled = stack.allocated.count >= 2 * MIN_DOUBLINGS as u64
        && stack.allocated.bytes.0 / SUSPICIOUS_GROWTH <= held.last().filter(|last| last.count == 1)?.bytes.0;
    let is_overdue = clock.end_of_work > 2.0 * DOUBLING_FACTOR * stack.last_tick as f64;
    let gains = Some(rises(held)).filter(|gains| has_doubled && !is_overdue && !gains.is_empty())?;
    Some(Rise { doubt: Some(Doubt::TooFewSteps), gains, blocks_gained: None })
}

/// More blocks whose lives stay as long are load. By Little's law, a life is as long as the number of
/// live blocks divided by the rate at which they come.
fn backlog(clock: &Clock<'_>, stacks: &[&StackSummary], floor: &[Holding]) -> Option<Rise> {
    let first = floor.iter().position(|low| low.count > 0)?;
    let span = Span { from: clock.start(first), to: clock.start(floor.len()) };
    let bound_at = |share: f64| {
        (first..floor.len()).find(|window| clock.start(*window) >= span.from + span.length() * share)
    };
    let bounds = [bound_at(0.25)?, bound_at(0.5)?, bound_at(0.75)?, floor.len()];
    let mut live = [0.0; 3];
    let mut waits = [0.0; 3];
    for (index, quarter) in bounds.windows(2).enumerate() {
        let (from, to) = (quarter[0], quarter[1]);
        live[index] = trend::median(&floor[from..to], |low| low.count as f64);
        let arrivals =
            (allocations_before(clock, stacks, to) - allocations_before(clock, stacks, from)).max(1.0);
        waits[index] = live[index] * (clock.start(to) - clock.start(from)) / arrivals;
    }
    // Under rising traffic, lives that are as long in seconds are ever longer in work.
    let by_work = waits[2] / waits[0];
    let by_time = by_work / clock.traffic_rise(bounds[0]..bounds[1], bounds[2]..bounds[3]);
    let rises = rises(floor);
    let pace = pace::classify(clock, &rises, span.to, false);
    let (Pace::Steady(gains) | Pace::Unsure(_, gains)) = pace else { return None };
    let (highest, fall) = (floor[floor.len() - 1].bytes.0, drawdown(floor).0);
    let is_clear = stands_out(floor, gains) && live[2] > FEW_BLOCKS as f64;
    let is_likely =
        live[2] - live[0] >= 2.0 * live[2].sqrt() && live[2] >= STILL_RISING * live[1] && fall < highest / 2;
    // A cache that has begun to evict has stopped rising.
    let of_late = floor[bound_at(0.9).unwrap_or(floor.len() - 1).min(floor.len().saturating_sub(2))].bytes.0;
    let is_backlog = highest.saturating_sub(of_late) >= highest / 40
        && by_work >= BACKLOG_WAIT
        && by_time >= BACKLOG_WAIT_IN_TIME
        && waits[2] >= STILL_RISING * waits[1];
    let is_smooth =
        floor.windows(2).all(|pair| pair[0].count.saturating_sub(pair[1].count) as f64 <= live[2] / 8.0);
    // A checkpoint from release 1 does not say when the blocks came.
    let has_counts = stacks.iter().flat_map(|stack| &stack.levels).all(|level| level.allocations > 0);
    let doubt = match pace {
        Pace::Steady(_) if is_clear && is_backlog && is_smooth && has_counts => None,
        _ if is_clear && by_work >= SUSPICIOUS_WAIT => Some(Doubt::LikeLoad),
        _ if is_likely && by_work.min(by_time) >= SUSPICIOUS_WAIT => Some(Doubt::LikeLoad),
        // Load comes and goes.
        _ if fall == 0 && live[2] > live[1] && by_work.max(by_time) >= SUSPICIOUS_WAIT => {
            Some(Doubt::LikeLoad)
        }
        _ => return None,
    };
    let blocks_gained = floor[floor.len() - 1].count.saturating_sub(floor[gains[0].window].count);
    Some(Rise { doubt, gains: gains.to_vec(), blocks_gained: Some(blocks_gained) })
}

/// The same number of blocks, ever larger. The stacks have allocated `sizes` times.
fn regrowth(clock: &Clock<'_>, floor: &[Holding], sizes: u64) -> Option<Rise> {
    let (rises, horizon) = (rises(floor), clock.start(floor.len()));
    let (last, middle) = (floor.last()?, floor[(rises.first()?.window + floor.len()) / 2]);
    if last.count > middle.count.saturating_add(middle.count / 4) {
        return None;
    }
    let span = Span { to: horizon, ..clock.span(&rises) };
    let after_warm_up =
        &rises[rises.partition_point(|rise| clock.start(rise.window) < span.from + span.length() / 8.0)..];
    let size = |low: &Holding| low.bytes.0 / low.count.max(1);
    let has_multiplied = after_warm_up
        .first()
        .is_some_and(|first| size(last) / SUSPICIOUS_GROWTH >= size(&floor[first.window]));
    let keeps_up = |times| doubles_with_the_work(clock, &rises, times, horizon);
    let (doubt, gains) = match pace::classify(clock, &rises, horizon, false) {
        Pace::Ended if !keeps_up(2) => return None,
        Pace::Steady(gains) if gains.len() >= MIN_REGROWTHS && stands_out(floor, gains) => (None, gains),
        _ if drawdown(floor).0 > last.bytes.0 / 2 => return None,
        _ if keeps_up(MIN_DOUBLINGS) || keeps_up(MIN_DOUBLINGS - 1) && sizes > 2 * MIN_DOUBLINGS as u64 => {
            (None, &rises[..])
        }
        _ if keeps_up(2)
            && last.bytes.0 / SUSPICIOUS_GROWTH.pow(2)
                >= (last.bytes - total(&rises[rises.len() - 3..]).bytes).0 =>
        {
            (Some(Doubt::TooFewSteps), &rises[..])
        }
        _ if has_multiplied && after_warm_up.len() > 1 => (Some(Doubt::TooFewSteps), after_warm_up),
        _ => return None,
    };
    let doubt = doubt.or((last.count > FEW_BLOCKS).then_some(Doubt::LikeOneRequest));
    Some(Rise { doubt, gains: gains.to_vec(), blocks_gained: None })
}

/// Each of the last rises is larger than the one before, and lasted as much longer. The next is not overdue.
fn doubles_with_the_work(clock: &Clock<'_>, rises: &[WindowGain], times: usize, horizon: f64) -> bool {
    let Some(last) = rises.len().checked_sub(times + 1).map(|first| &rises[first..]) else { return false };
    let (mut least, mut most) = (0.0, f64::MAX);
    for pair in last.windows(2) {
        let [from, to] = [pair[0].window, pair[1].window];
        let bytes = pair[0].blocks.bytes.0 as f64;
        least = f64::max(least, bytes / (clock.end(to) - clock.start(from)).max(1.0));
        most = f64::min(most, bytes / (clock.start(to) - clock.end(from)).max(1.0));
    }
    let is_overdue =
        (horizon - clock.end(last[times].window)) * least > 2.0 * last[times].blocks.bytes.0 as f64;
    !is_overdue
        && least <= DOUBLING_FACTOR * most
        && last
            .windows(2)
            .all(|pair| pair[1].blocks.bytes.0 as f64 >= DOUBLING_FACTOR * pair[0].blocks.bytes.0 as f64)
}

/// A cache that filled and then wanders also has a floor that never falls, so the second half has to
/// make the case by itself.
fn stands_out(floor: &[Holding], gains: &[WindowGain]) -> bool {
    let middle = (gains[0].window + floor.len()) / 2;
    let late_gain = total(&gains[gains.partition_point(|gain| gain.window < middle)..]).bytes.0;
    late_gain / 2 > drawdown(floor).0 && late_gain >= total(gains).bytes.0 / 3
}

/// Up to the highest window of shutdown, so that those in which the site was being emptied are left out.
fn until_shutdown(clock: &Clock<'_>, mut lows: Vec<Holding>) -> Vec<Holding> {
    let highest = (clock.shutdown.saturating_sub(2)..lows.len()).max_by_key(|window| lows[*window].bytes);
    lows.truncate(highest.map_or(0, |window| window + 1));
    // A window in which a block was freed just before its successor was made has a low of nothing.
    for window in 1..lows.len() {
        let before = lows[window - 1];
        if lows[window].count == 0 && lows[window..].iter().take(3).any(|low| low.bytes >= before.bytes) {
            lows[window] = before;
        }
    }
    lows
}

/// Each rise of the floor that was never undone, in the window that brought it. Each counts as one block.
pub fn rises(lows: &[Holding]) -> Vec<WindowGain> {
    let mut floor: Vec<_> = lows.iter().map(|low| low.bytes).collect();
    (1..floor.len()).rev().for_each(|window| floor[window - 1] = floor[window - 1].min(floor[window]));
    let rise = |window: usize| WindowGain {
        window: window - 1,
        blocks: Holding::block(floor[window] - floor[window - 1]),
    };
    (1..floor.len()).map(rise).filter(|gain| gain.blocks.bytes.0 > 0).collect()
}

/// The largest fall from an earlier level.
pub fn drawdown(lows: &[Holding]) -> Bytes {
    let falls = lows.iter().scan(Bytes(0), |highest, low| {
        *highest = low.bytes.max(*highest);
        Some(*highest - low.bytes)
    });
    falls.max().unwrap_or_default()
}

/// A window in which a stack's level did not move has no count, so it is taken from those around it.
fn allocations_before(clock: &Clock<'_>, stacks: &[&StackSummary], window: usize) -> f64 {
    let tick = clock.start(window);
    let of_stack = |stack: &&StackSummary| {
        let levels = stack.levels.iter().filter(|level| level.allocations > 0);
        let counts = levels.map(|level| (clock.end(level.window.into()), level.allocations as f64));
        let (from, earlier) =
            counts.clone().rfind(|(end, _)| *end <= tick).unwrap_or((stack.first_tick as f64, 0.0));
        let (to, later) = counts
            .into_iter()
            .find(|(end, _)| *end > tick)
            .unwrap_or((stack.last_tick as f64, stack.allocated.count as f64));
        earlier + (later - earlier) * ((tick - from) / (to - from).max(1.0)).clamp(0.0, 1.0)
    };
    stacks.iter().map(of_stack).sum()
}
