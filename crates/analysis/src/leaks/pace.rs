//! Says whether a series of lasting gains kept pace with the work. Each test compares the series with
//! itself, so none depends on sizes or speeds.

use super::Doubt;
use super::clock::{Clock, Span, WindowGain, total};

/// Growth has ended once it has been quiet for this many times its longest pause.
pub const PAUSES_TO_END: f64 = 2.5;
/// Growth must have lasted this share of the work.
pub const MIN_SPAN: f64 = 0.15;
/// It must have come on this many occasions if they are alike and evenly spaced, and else on this many.
const MIN_REGULAR_OCCASIONS: usize = 4;
const MIN_OCCASIONS: usize = 8;
/// Gains all through their span need no pauses between them, if they fill this many windows.
const MIN_DENSE_WINDOWS: usize = 16;
/// Alike means within this factor.
const REGULAR_FACTOR: f64 = 1.5;
/// Gains that are this much closer than the longest pause are one occasion.
const OCCASION_DIVISOR: f64 = 8.0;
/// A first gain this many times the usual one is warm-up.
const WARM_UP_FACTOR: u64 = 10;
/// Growth slows if one of these first parts of its span has more than its share, beyond chance.
const FIRST_PARTS: [f64; 4] = [1.0 / 16.0, 0.125, 0.25, 0.5];
const SIGMAS: f64 = 2.5;

pub enum Pace<'g> {
    /// These are the gains after warm-up.
    Steady(&'g [WindowGain]),
    Unsure(Doubt, &'g [WindowGain]),
    Ended,
}

/// `gains` are in order, and nothing is known after the tick `horizon`. `are_exceptions` says that they
/// come from stacks which free nearly all their blocks. No pool or cache does that, so fewer occasions do.
pub fn classify<'g>(
    clock: &Clock<'_>,
    gains: &'g [WindowGain],
    horizon: f64,
    are_exceptions: bool,
) -> Pace<'g> {
    let min_occasions = if are_exceptions { MIN_REGULAR_OCCASIONS } else { MIN_OCCASIONS };
    let of = |gains| of_whole(clock, gains, horizon, min_occasions);
    let (whole, pauses) = (of(gains), clock.pauses(gains));
    let longest = (0..pauses.len()).max_by(|a, b| pauses[*a].total_cmp(&pauses[*b]));
    // One long pause, as between warm-up and a leak that starts late, hides the rhythm after it.
    match (&whole, longest.map(|index| of(&gains[index + 1..]))) {
        (Pace::Unsure(..), Some(Pace::Steady(late))) if is_dense(clock, late, 0.5) => Pace::Steady(late),
        _ => whole,
    }
}

fn of_whole<'g>(clock: &Clock<'_>, all: &'g [WindowGain], horizon: f64, min_occasions: usize) -> Pace<'g> {
    let gains = without_warm_up(all);
    let span = clock.span(gains);
    if gains.len() < 2 || horizon - span.to > PAUSES_TO_END * longest_pause(clock, gains) {
        return Pace::Ended;
    }
    let is_often = is_dense(clock, gains, 0.5) || occasions(clock, gains).len() >= min_occasions;
    let doubt = if !is_often && !is_regular(clock, gains) {
        Doubt::TooFewSteps
    } else if leans_early(clock, all, horizon, SIGMAS) && !is_ever_larger(gains) {
        Doubt::Slowing
    } else if horizon - span.from < MIN_SPAN * clock.end_of_work {
        Doubt::JustBegan
    } else {
        return Pace::Steady(gains);
    };
    Pace::Unsure(doubt, gains)
}

pub fn without_warm_up(gains: &[WindowGain]) -> &[WindowGain] {
    let limit = median(gains.iter().map(|gain| gain.blocks.bytes.0)).saturating_mul(WARM_UP_FACTOR);
    &gains[gains.iter().take_while(|gain| gain.blocks.bytes.0 > limit).count()..]
}

/// Nearly all the time, or on like occasions at like intervals. A pool that follows its busiest
/// moment so far also gains now and then, but never so.
pub fn is_regular(clock: &Clock<'_>, gains: &[WindowGain]) -> bool {
    let are_alike = |values: Vec<f64>, slack: f64| {
        let least = values.iter().copied().fold(f64::MAX, f64::min);
        values.iter().all(|value| *value <= REGULAR_FACTOR * least + slack)
    };
    let is_even = |occasions: Vec<&[WindowGain]>| {
        let starts: Vec<_> = occasions.iter().map(|occasion| occasion[0]).collect();
        occasions.len() >= MIN_REGULAR_OCCASIONS
            && are_alike(clock.pauses(&starts), clock.end(starts[1].window) - clock.start(starts[1].window))
            && are_alike(occasions.iter().map(|occasion| total(occasion).count as f64).collect(), 0.0)
    };
    is_dense(clock, gains, 0.95)
        || is_even(gains.chunks(1).collect())
        || is_even(gains.chunk_by(|a, b| a.window + 1 == b.window).collect())
        || is_even(occasions(clock, gains))
}

/// Whether the gains came in at least `share` of the slices of their span.
fn is_dense(clock: &Clock<'_>, gains: &[WindowGain], share: f64) -> bool {
    const SLICES: usize = 48;
    let (span, mut has_gain) = (clock.span(gains), [false; SLICES]);
    let slice = |tick: f64| (((tick - span.from) / span.length() * SLICES as f64) as usize).min(SLICES - 1);
    for gain in gains {
        let first = slice(clock.start(gain.window));
        has_gain[first..=slice(clock.end(gain.window)).max(first)].fill(true);
    }
    gains.len() >= MIN_DENSE_WINDOWS
        && has_gain.iter().filter(|has| **has).count() as f64 >= share * SLICES as f64
}

fn occasions<'g>(clock: &Clock<'_>, gains: &'g [WindowGain]) -> Vec<&'g [WindowGain]> {
    let apart = longest_pause(clock, gains) / OCCASION_DIVISOR;
    gains.chunk_by(|a, b| clock.start(b.window) - clock.start(a.window) < apart).collect()
}

fn longest_pause(clock: &Clock<'_>, gains: &[WindowGain]) -> f64 {
    clock.pauses(gains).into_iter().fold(1.0, f64::max)
}

/// As the buffers of a pool that never finds one large enough to reuse.
pub fn is_ever_larger(gains: &[WindowGain]) -> bool {
    let size = |gain: &WindowGain| gain.blocks.bytes.0 / gain.blocks.count.max(1);
    gains.len() >= MIN_DENSE_WINDOWS && gains.windows(2).all(|pair| size(&pair[1]) > size(&pair[0]))
}

/// Caches and free lists gain most at first, when every request misses. A leak has no such start.
pub fn leans_early(clock: &Clock<'_>, gains: &[WindowGain], horizon: f64, sigmas: f64) -> bool {
    let (span, blocks) = (Span { to: horizon, ..clock.span(gains) }, total(gains).count as f64);
    // Blocks that come in batches are no more evidence than their batches.
    let trials = (blocks / median(gains.iter().map(|gain| gain.blocks.count)).max(1) as f64)
        .min(2.0 * gains.len() as f64);
    FIRST_PARTS.into_iter().any(|part| {
        // The first gain is early by definition.
        let excess = share_before(clock, gains, span.from + part * span.length()) - part - 1.0 / trials;
        excess > sigmas * (part * (1.0 - part) / trials).sqrt()
    })
}

/// Whether nearly all of the gains came early in `work`, and few came late.
pub fn died_away(clock: &Clock<'_>, gains: &[WindowGain], work: Span) -> bool {
    /// After each of these parts of the work, at most this share of the blocks came.
    const MOST_AFTER: [(f64, f64); 2] = [(0.08, 0.6), (0.25, 0.25)];
    const MAX_LATE_OCCASIONS: usize = 3;
    const MAX_LATE_SHARE: f64 = 0.1;
    let after = |part: f64| {
        &gains[gains.partition_point(|gain| clock.start(gain.window) < work.from + part * work.length())..]
    };
    let (all, late) = (total(gains), after(0.5));
    MOST_AFTER.iter().all(|(part, share)| total(after(*part)).count as f64 <= share * all.count as f64)
        && total(after(0.25)).bytes.0 <= all.bytes.0 / 2
        && late.len() <= MAX_LATE_OCCASIONS
        && total(late).count as f64 <= (MAX_LATE_SHARE * all.count as f64).max(2.0)
}

fn share_before(clock: &Clock<'_>, gains: &[WindowGain], tick: f64) -> f64 {
    let before = |gain: &WindowGain| {
        let window = Span { from: clock.start(gain.window), to: clock.end(gain.window) + 1.0 };
        gain.blocks.count as f64 * window.share_in(Span { from: 0.0, to: tick })
    };
    gains.iter().map(before).sum::<f64>() / total(gains).count as f64
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}
