//! Finds the short-lived blocks that took a heap far above its usual level.

use vramtrace_format::{Bytes, History, Nanos};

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
    let is_short_lived = |held: &&SiteShare| {
        let all = allocated.iter().find(|all| all.site.key() == held.site.key());
        let gone = all.map_or(0, |all| all.holding.count.saturating_sub(held.holding.count));
        gone >= MIN_EARLIER_BLOCKS.max(held.holding.count)
    };
    let is_leaking =
        |held: &&SiteShare| scene.verdicts.growing().any(|leak| leak.site.key() == held.site.key());
    let holders: Vec<_> =
        scene.plain.iter().filter(is_short_lived).filter(|held| !is_leaking(held)).cloned().collect();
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
