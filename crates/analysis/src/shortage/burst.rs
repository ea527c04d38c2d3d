//! Finds the short-lived blocks that took a heap far above its usual level.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, History, Holding, Lifetime, Nanos};

use super::cause::{Cause, Culprit, Suspect};
use super::scene::Scene;
use crate::SiteShare;

/// A line's blocks are short-lived if it has freed this many, and more than it holds.
const MIN_EARLIER_BLOCKS: u64 = 8;
/// A burst has built up within the last one part in this many of the run.
const RECENT_DIVISOR: usize = 8;

pub fn find(scene: &Scene<'_>) -> Option<Suspect> {
    let usual = usual_level(&scene.place.history, scene.shortage.call.time)?;
    let allocated = scene.sites.shares(scene.place.stacks.iter().map(|stack| (stack.stack, stack.allocated)));
    let count_in = |shares: &[SiteShare], line: &SiteShare| {
        shares.iter().find(|share| share.site.key() == line.site.key()).map_or(0, |share| share.holding.count)
    };
    let is_short_lived = |recent: &SiteShare| {
        let held = count_in(&scene.plain, recent);
        let gone = count_in(&allocated, recent).saturating_sub(held);
        held > 0 && gone >= MIN_EARLIER_BLOCKS.max(recent.holding.count)
    };
    let is_leaking =
        |recent: &SiteShare| scene.verdicts.growing().any(|leak| leak.site.key() == recent.site.key());
    let mut holders = recent_holders(scene);
    holders.retain(|recent| is_short_lived(recent) && !is_leaking(recent));
    let passing: Bytes = holders.iter().map(|held| held.holding.bytes).sum();
    let live: Bytes = scene.shortage.holders.iter().map(|(_, holding)| holding.bytes).sum();
    let bytes = passing.min(live - usual);
    // Otherwise the request is most of the burst, and speaks for itself.
    (bytes.0 >= scene.request().0 / 2).then_some(Suspect {
        cause: Cause::Burst,
        bytes,
        culprit: Some(Culprit::Burst { usual, holders }),
    })
}

/// Without the blocks that are part of the usual level, as weights are on a line that has temporaries too.
/// A stack that has held far more before is only doing its usual work.
fn recent_holders(scene: &Scene<'_>) -> Vec<SiteShare> {
    let (windows, failure) = (&scene.place.windows.list, scene.shortage.call.time);
    let run = failure - windows.first().map_or(failure, |first| first.start);
    let of_late = failure - Nanos(run.0 / RECENT_DIVISOR as u64);
    let is_before =
        |window: u8, time| windows.get(usize::from(window)).is_some_and(|window| window.end < time);
    let stands = |life: &&Lifetime| {
        is_before(life.born, of_late) && !life.ended.is_some_and(|ended| is_before(ended.window, failure))
    };
    let holders: BTreeMap<_, _> = scene.shortage.holders.iter().copied().collect();
    let recent = scene.place.stacks.iter().filter_map(|stack| {
        let held = holders.get(&stack.stack)?;
        let mut standing = Holding::default();
        stack.lifetimes.iter().filter(stands).for_each(|life| standing += life.blocks);
        let recent =
            Holding { bytes: held.bytes - standing.bytes, count: held.count.saturating_sub(standing.count) };
        let mut earlier = stack.levels.iter().filter(|level| is_before(level.window, of_late));
        let had_far_more = earlier.any(|level| level.last.bytes.0 / 4 * 3 > held.bytes.0);
        (recent.bytes.0 > 0 && !had_far_more).then_some((stack.stack, recent))
    });
    scene.sites.shares(recent)
}

/// The median of the heap's floor until `time`, or its floor of late if that is higher.
fn usual_level(history: &History, time: Nanos) -> Option<Bytes> {
    let last = time.0.checked_shr(history.width_log2.into()).unwrap_or(0) as usize;
    let buckets =
        history.buckets.iter().take(last.saturating_add(1)).skip_while(|bucket| bucket.high == Bytes(0));
    let mut lows: Vec<_> = buckets.map(|bucket| bucket.low).collect();
    // The last bucket may include what the program freed as it gave up.
    lows.pop();
    let of_late = *lows.iter().rev().take(lows.len().div_ceil(RECENT_DIVISOR)).min()?;
    lows.sort();
    Some(lows[lows.len() / 2].max(of_late))
}
