//! Finds the short-lived blocks that took a heap far above its usual level.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Holding, Level};

use super::cause::{Cause, Culprit, Suspect};
use super::scene::Scene;
use crate::SiteShare;

/// A line's blocks are short-lived if it has freed this many, and more than it holds.
const MIN_EARLIER_BLOCKS: u64 = 8;

pub fn find(scene: &Scene<'_>) -> Option<Suspect> {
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
    let bytes: Bytes = holders.iter().map(|held| held.holding.bytes).sum();
    let live: Bytes = scene.shortage.holders.iter().map(|(_, holding)| holding.bytes).sum();
    let usual = live - bytes;
    // Otherwise the request is most of the burst, and speaks for itself.
    (bytes.0 >= scene.request().0 / 2).then_some(Suspect {
        cause: Cause::Burst,
        bytes,
        culprit: Some(Culprit::Burst { usual, holders }),
    })
}

/// What each stack has piled up since its floor last stood still or fell. That leaves out the usual level,
/// such as weights on a line that has temporaries too.
fn recent_holders(scene: &Scene<'_>) -> Vec<SiteShare> {
    let (windows, failure) = (&scene.place.windows.list, scene.shortage.call.time);
    let is_over =
        |level: &Level| windows.get(usize::from(level.window)).is_some_and(|window| window.end < failure);
    let holders: BTreeMap<_, _> = scene.shortage.holders.iter().copied().collect();
    let recent = scene.place.stacks.iter().filter_map(|stack| {
        let held = holders.get(&stack.stack)?;
        let levels = &stack.levels[..stack.levels.partition_point(is_over)];
        let rising = levels.windows(2).rev().take_while(|pair| pair[0].low.bytes < pair[1].low.bytes).count();
        let before = &levels[..levels.len() - rising];
        // A stack that was piling up from its start has no usual level, and its own verdict speaks for it.
        if rising > 1 && before.len() < 2 {
            return None;
        }
        // A window in which a stack held still has no level, so one that went quiet holds what it last did.
        let is_current = |level: &Level| {
            windows.get(usize::from(level.window) + 2).is_none_or(|later| later.end >= failure)
        };
        let usual = match levels.last() {
            Some(last) if !is_current(last) => last.last,
            _ => before.last().map_or(Holding::default(), |level| level.low),
        };
        let recent =
            Holding { bytes: held.bytes - usual.bytes, count: held.count.saturating_sub(usual.count) };
        // A stack that has held far more before is only doing its usual work.
        let had_far_more = before.iter().any(|level| level.last.bytes.0 / 4 * 3 > held.bytes.0);
        (recent.bytes.0 > 0 && !had_far_more).then_some((stack.stack, recent))
    });
    scene.sites.shares(recent)
}
