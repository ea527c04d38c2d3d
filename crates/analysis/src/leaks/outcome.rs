//! What a site's gains amount to, from their pace and the loop that they came with.

use vramtrace_format::{Bytes, StackSummary};

use super::circumstances::{Circumstances, Ending, Round, SAME_START_SHARE};
use super::clock::{MIN_TIMED_SECONDS, Span, total};
use super::kept::only_accumulates;
use super::loops::{MAX_LAYERS, MAX_TENSORS};
use super::origin::{self, FEW_LOADED_BLOCKS, Origin};
use super::{Doubt, pace};

/// A warm-up, one request for each batch size, takes fewer than this.
pub const MAX_WARM_UP_CYCLES: u64 = 100;
/// What comes within this share of the work belongs to the start, or to the end.
pub const EDGE_SHARE: f64 = 0.1;
const MAX_LATE_SET_UP: Bytes = Bytes(1 << 30);
const MIN_WINDOWS_OF_A_SPELL: usize = 4;
/// A cache takes its first block within this many requests.
const FIRST_REQUESTS: f64 = 8.0;

/// Why gains that went on until the end may be no leak.
pub fn doubt(it: &Circumstances<'_>) -> Option<Doubt> {
    // No model's tensors are ever larger. Buffers for each batch size are, but those come all at once.
    let is_at_once = it.ending == Ending::Normally
        && it.turnover().1 < it.repeats as f64
        && it.seconds() < MIN_TIMED_SECONDS;
    let is_stranding = pace::is_ever_larger(it.gains) && !is_at_once && !it.replaces_other_blocks();
    match origin::of(it) {
        _ if is_stranding => None,
        Origin::Loading => Some(Doubt::LikeLoading),
        Origin::OnePass => Some(Doubt::LikeOnePass),
        Origin::Cycle => follows_the_load(it, it.clock.end_of_work).then_some(Doubt::LikeCache),
    }
}

/// Why gains that have ended may be no leak. There is no doubt if each of many requests gained, until the
/// program turned to other work. Nothing is known after the tick `horizon`.
pub fn doubt_after_the_end(it: &Circumstances<'_>, horizon: f64) -> Option<Doubt> {
    let whole = it.clock.end_of_work;
    // A buffer that is set up takes at most one kernel to fill it.
    let is_busy = it.turnover().1 + it.gpu_work().synchronisations as f64 >= 1.5 * it.repeats as f64;
    let are_requests = it.repeats > MAX_TENSORS && is_busy
        || it.repeats > MAX_WARM_UP_CYCLES
            && it.round() > Round::Flat
            && it.span().length() >= pace::MIN_SPAN * whole
            && !it.is_first_load();
    let has_just_stopped = horizon - it.clock.span(it.gains).to < EDGE_SHARE * whole
        || !it.loops.has_repeated_since(it.span().to);
    match origin::of(it) {
        Origin::Cycle if are_requests && it.has_its_loop_ended() => {
            follows_the_load(it, it.span().to).then_some(Doubt::LikeCache)
        }
        Origin::OnePass => Some(Doubt::LikeOnePass),
        _ if has_just_stopped => Some(Doubt::JustStopped),
        _ => Some(Doubt::Stopped),
    }
}

/// Whether gains that have ended, or are ending, set the program up.
pub fn is_warm_up(it: &Circumstances<'_>) -> bool {
    let (span, whole) = (it.span(), it.clock.end_of_work);
    let is_early = it.turnover().0 <= EDGE_SHARE * whole;
    // Once the program is under way, only a little more can count as set-up.
    let is_the_first_work = || !it.loops.has_repeated_until(span.from);
    let is_slight = total(it.gains).bytes <= MAX_LATE_SET_UP.max(Bytes(it.place.peak.bytes.0 / 10))
        || is_the_first_work();
    if it.repeats <= 1 && it.gains.len() == 1 {
        // Otherwise a stack that frees its blocks has missed one.
        let is_a_table =
            |stack: &&StackSummary| only_accumulates(stack) || stack.allocated.count < FEW_LOADED_BLOCKS;
        return is_early || is_slight && it.stacks.iter().all(is_a_table) || it.took_the_place_of_others();
    }
    let is_few = it.repeats <= FEW_LOADED_BLOCKS / 2;
    let is_own_phase = it.has_its_loop_ended() && it.has_a_new_loop() && span.to + it.slack() < whole;
    let is_for_new_work =
        || it.loops.begun_at(span.to, it.slack(), 0).is_some_and(|work| work.to > span.to + it.slack());
    let is_a_reload = || it.took_the_place_of_others();
    match origin::of(it) {
        _ if span.to <= SAME_START_SHARE * whole && it.repeats <= MAX_WARM_UP_CYCLES => true,
        Origin::Loading => is_early || is_slight && (is_few || is_for_new_work()) || is_a_reload(),
        Origin::OnePass
            if it.repeats <= MAX_LAYERS
                && origin::is_one_for_each_layer(it)
                && (is_own_phase || is_a_reload()) =>
        {
            is_early || is_the_first_work() || is_a_reload()
        }
        // Nothing shows that more of that work would have kept less.
        _ if it.has_its_loop_ended() => {
            is_own_phase && is_few && total(it.gains).bytes.0 <= it.place.peak.bytes.0 / 20
        }
        // After the start, many gains that came evenly and then stopped are a bad spell as likely as a cache.
        _ => {
            let is_like_a_cache = it.repeats <= FEW_LOADED_BLOCKS
                || it.gains.len() < MIN_WINDOWS_OF_A_SPELL
                || pace::leans_early(it.clock, it.gains, span.to, 1.0);
            (is_early || is_like_a_cache) && has_died_away(it)
        }
    }
}

/// The gains began with some work, and grew rare while it went on.
fn has_died_away(it: &Circumstances<'_>) -> bool {
    let (span, whole, first) = (it.span(), it.clock.end_of_work, it.first_tick());
    let at_once = (FIRST_REQUESTS * span.length() / it.repeats.max(1) as f64).min(it.slack());
    let is_exact = it.stacks.iter().all(|stack| only_accumulates(stack));
    // A loop that ran less often than the site gained, such as a reload's, is not the work that it served.
    let of_loop = it
        .loops
        .begun_at(first, if is_exact { at_once } else { it.slack() }, 2 * it.repeats)
        .map(|work| work.to);
    let is_first_work = it.turnover().0 <= SAME_START_SHARE * whole
        && (it.own_phase().is_none() || first - it.loops.loaded_before(first) <= at_once);
    let mut ends = is_first_work.then_some(whole).into_iter().chain(of_loop);
    ends.any(|to| pace::died_away(it.clock, it.gains, Span { to, ..span }))
}

/// A free list or a cache takes its first block with the first request, and more at odd times: ever
/// fewer, unless traffic rises. A leak that is as rare seldom begins at once. The requests ran until `end`.
fn follows_the_load(it: &Circumstances<'_>, end: f64) -> bool {
    const AT_ONCE_SHARE: f64 = 1.0 / 8.0;
    const RISEN_TRAFFIC: f64 = 1.25;
    let (span, windows) = (it.span(), it.gains[0].window..it.gains[it.gains.len() - 1].window + 1);
    let at_once = (AT_ONCE_SHARE * span.length() / it.gains.len() as f64)
        .max(SAME_START_SHARE / 2.0 * it.clock.end_of_work);
    let began_at_once = |stack: &&StackSummary| {
        let first = stack.first_tick as f64;
        let with_a_loop = it.loops.begun_at(first, at_once, 0).is_some_and(|work| work.to >= span.to);
        only_accumulates(stack) && (with_a_loop || first - it.loops.loaded_before(first) <= at_once)
    };
    let middle = windows.start.midpoint(windows.end);
    let has_risen = it.clock.traffic_rise(windows.start..middle, middle..windows.end) >= RISEN_TRAFFIC;
    let leans_early = |sigmas| pace::leans_early(it.clock, it.gains, end, sigmas);
    let has_signs = match pace::is_regular(it.clock, it.gains) {
        true => has_risen && leans_early(1.0),
        false => has_risen || leans_early(0.5),
    };
    has_signs && it.stacks.iter().any(began_at_once)
}
