//! What the uses of a site's blocks add to a verdict. Blocks that pile up and are never read again are a leak, and
//! those that are read again are a cache.

use vramtrace_format::{Access, StackSummary};

use super::judge::{Judge, Judgement};
use super::{Doubt, Reread, Verdict};
use crate::replay::{HeapLog, Life};

/// Fewer old blocks say nothing.
const MIN_BLOCKS: usize = 8;
/// A block is old if it has seen one part in this many of the heap's uses.
const OLD_DIVISOR: usize = 4;
/// In a cache, at least one old block in this many is read again.
const HIT_DIVISOR: usize = 5;
/// Blocks that came within less than one part in this many of the uses were loaded, and did not pile up.
const PILE_DIVISOR: usize = 10;
/// A block is kept if it lasts into the last one part in this many of the heap's allocations.
const SHUTDOWN_DIVISOR: usize = 20;

pub fn settle(judge: &Judge<'_>, judgement: Judgement, stacks: &[&StackSummary], log: &HeapLog) -> Judgement {
    let has_another_cause =
        judgement.doubt.is_some_and(|doubt| doubt.explains_growth() || doubt == Doubt::WithinOneStep);
    let Some(first) =
        judgement.gains.first().filter(|_| judgement.blocks_gained.is_some() && !has_another_cause)
    else {
        return judgement;
    };
    let (since, end) = (judge.clock.windows[first.window].start, log.uses.len());
    let shutdown = log.lives.iter().rev().nth(log.lives.len() / SHUTDOWN_DIVISOR).map_or(0, Life::born);
    let is_old_gain = |life: &&Life| {
        let allocation = log.allocation(life);
        allocation.time >= since
            && life.freed().is_none_or(|freed| freed > shutdown)
            && end - life.uses_before as usize >= end / OLD_DIVISOR
            && stacks.iter().any(|stack| stack.stack == allocation.stack)
    };
    let old: Vec<_> = log.lives.iter().filter(is_old_gain).collect();
    // What the block's own request did with it is long over by the middle of its life.
    let is_read_again = |life: &&&Life| {
        let mut lately =
            log.uses_of(life).take_while(|used| used.number() > end.midpoint(life.uses_before as usize));
        lately.any(|used| used.access != Access::Write)
    };
    let (blocks, read_again) = (old.len(), old.iter().filter(is_read_again).count());
    let reread = Some(Reread { blocks: blocks as u64, read_again: read_again as u64 });
    match &*old {
        _ if blocks < MIN_BLOCKS => judgement,
        _ if read_again * HIT_DIVISOR >= blocks && judgement.doubt == Some(Doubt::Stopped) => {
            Judgement { verdict: Verdict::Plateau, held: judgement.held, ..Judgement::default() }
        }
        _ if read_again * HIT_DIVISOR >= blocks => {
            Judgement { verdict: Verdict::Inconclusive, doubt: Some(Doubt::ReadAgain), reread, ..judgement }
        }
        [oldest, .., youngest] if read_again == 0 && old.iter().all(|life| life.unseen.is_none()) => {
            let has_piled_up = (youngest.uses_before - oldest.uses_before) as usize > end / PILE_DIVISOR;
            // A session that is idle for long is not read either.
            match has_piled_up && judgement.doubt != Some(Doubt::LikeLoad) {
                true => Judgement {
                    verdict: Verdict::Growing,
                    doubt: None,
                    reread,
                    had_stopped: matches!(judgement.doubt, Some(Doubt::Stopped | Doubt::JustStopped)),
                    ..judgement
                },
                false => judgement,
            }
        }
        _ => judgement,
    }
}
