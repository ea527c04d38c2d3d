//! Who held the peak, and which part of it was above the steady level.

use std::cmp::Reverse;

use vramtrace_format::{Bytes, Holding, PlaceSummary, StackSummary, Tag};

use crate::finding::{Fact, Passing, PassingPath, Peak};
use crate::site_index::SiteIndex;
use crate::{HeapReport, Held, Recording, Saving, leaks};

/// The passing part is worth a word from one part in this many of the peak.
const PASSING_DIVISOR: u64 = 100;
/// Two models are alike if they differ by less than one part in this many, and have this many blocks.
const ALIKE_DIVISOR: u64 = 10;
const MIN_BLOCKS_OF_A_MODEL: u64 = 8;

pub fn describe(
    recording: &Recording,
    memory: &HeapReport,
    held: &Held,
    place: &PlaceSummary,
    sites: &SiteIndex<'_>,
) -> Option<Fact> {
    Some(Fact::Peak(Box::new(Peak {
        bytes: held.peak.bytes,
        bounds: held.peak_bounds,
        seconds: (memory.allocations > 0 || memory.frees > 0).then_some(held.peak_seconds),
        managed: held.managed.as_ref().map_or(Bytes(0), |managed| managed.at_peak_bytes),
        largest_holder: held.peak_sites.first()?.into(),
        passing: passing(held, place, sites),
        lacks_uses: held.savings.is_none() && recording.coverage.sees_driver,
        is_joined: recording.is_joined(),
    })))
}

pub fn savings(held: &Held) -> Option<Fact> {
    // A leak has a finding already.
    let is_a_leak =
        |saving: &Saving| held.verdicts.growing().any(|leak| leak.site.key() == saving.site.key());
    let savings =
        held.savings.as_ref().filter(|savings| savings.first().is_some_and(|first| !is_a_leak(first)))?;
    Some(Fact::Savings { peak: held.peak.bytes, savings: Box::new(savings.clone()) })
}

fn passing(held: &Held, place: &PlaceSummary, sites: &SiteIndex<'_>) -> Option<Passing> {
    // A leak that is dropped at the end is not what comes and goes.
    let grows = |stack: &StackSummary| {
        let site = sites.of(stack.stack).0.key();
        held.verdicts.growing().any(|leak| leak.site.key() == site)
    };
    let stacks = place.stacks.iter().filter(|stack| stack.at_peak.count > 0 && !grows(stack));
    let mut shares = sites.shares(stacks.clone().map(|stack| (stack.stack, above_its_floor(stack, place))));
    if shares.is_empty() {
        // With no work after the peak, only a verdict tells what was there to stay.
        let unsettled = stacks.filter(|stack| held.verdicts.of(&sites.of(stack.stack).0).is_none());
        shares = sites.shares(unsettled.map(|stack| (stack.stack, less(stack.at_peak, stack.live))));
    }
    let mut paths: Vec<_> = shares
        .into_iter()
        .flat_map(|share| {
            let site = share.site;
            share.via.into_iter().map(move |via| PassingPath {
                site: site.clone(),
                steps: via.steps,
                holding: via.holding,
            })
        })
        .collect();
    paths.sort_by_key(|path| Reverse(path.holding.bytes));
    let mut all = Holding::default();
    paths.iter().for_each(|path| all += path.holding);

    // A program that works only inside its slabs makes too few calls for them to have a verdict.
    let slabs = held.peak_tags.iter().filter(|share| share.tag.key == Tag::SLAB);
    let is_all_slabs =
        all.bytes <= slabs.map(|share| share.holding.bytes).sum() && place.allocated.count == held.peak.count;
    let is_notable =
        all.bytes.0 > held.peak.bytes.0 / PASSING_DIVISOR && place.freed.count > 0 && !is_all_slabs;
    let (steady, is_near) = (less(held.peak, all), |a: u64, b: u64| a.abs_diff(b) <= a / ALIKE_DIVISOR);
    is_notable.then(|| Passing {
        bytes: all.bytes,
        equal_blocks: equal_blocks(&paths),
        is_like_a_reload: all.count >= MIN_BLOCKS_OF_A_MODEL
            && is_near(all.count, steady.count)
            && is_near(all.bytes.0, steady.bytes.0)
            && is_loaded_seldom(place),
        paths,
    })
}

/// What a stack held at the peak, beyond the least that it held from then until the last allocation.
pub fn above_its_floor(stack: &StackSummary, place: &PlaceSummary) -> Holding {
    let windows = &place.windows.list;
    let at_peak = windows.partition_point(|window| window.start <= place.peak_time);
    let last_working = windows.iter().rposition(|window| window.allocated.count > 0).unwrap_or(0);
    // A line that has freed as many blocks before as it held then makes temporaries, even in the last window.
    let turns_over =
        stack.allocated.count / 2 >= stack.at_peak.count && stack.allocated.count > stack.live.count;
    let from = if turns_over { at_peak.min(last_working.saturating_sub(1)) } else { at_peak };
    let lows = leaks::lows(last_working, [&*stack.levels].into_iter());
    let floor = lows.get(from..).into_iter().flatten().min_by_key(|low| low.bytes);
    less(stack.at_peak, floor.copied().unwrap_or(stack.at_peak))
}

/// Most of the peak is from stacks that hold many blocks at a time, and each for long.
fn is_loaded_seldom(place: &PlaceSummary) -> bool {
    let lasting = |stack: &&StackSummary| {
        let for_long = stack.lifetimes.iter().map(|life| life.blocks.count).fold(0, u64::saturating_add);
        stack.at_peak.count > 1 && for_long >= stack.allocated.count / 2
    };
    place.stacks.iter().filter(lasting).map(|stack| stack.at_peak.bytes).sum::<Bytes>().0
        > place.peak.bytes.0 / 4 * 3
}

fn equal_blocks(paths: &[PassingPath]) -> Option<Holding> {
    let each = |path: &PassingPath| path.holding.bytes.0 / path.holding.count;
    let (first, mut equal) = (paths.first()?, Holding::default());
    let alike = paths.iter().take_while(|path| path.holding.count == 1 && each(path) == each(first));
    alike.for_each(|path| equal += path.holding);
    (equal.count > 1).then_some(equal)
}

fn less(mut whole: Holding, part: Holding) -> Holding {
    whole -= part;
    if whole.bytes.0 == 0 { Holding::default() } else { Holding { count: whole.count.max(1), ..whole } }
}
