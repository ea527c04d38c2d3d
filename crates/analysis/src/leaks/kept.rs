//! The blocks that a site kept: those that were still live at shutdown, and too old to be among the
//! ones that it frees in the ordinary way. Temporaries play no part, so they cannot hide a small leak.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Holding, Lifetime, StackSummary, TagSetId};

use super::clock::{Clock, WindowGain};

/// On blocks that went too soon for their tags to be listed.
pub const UNKNOWN_TAGS: TagSetId = TagSetId(u32::MAX);

/// How sure it is that old blocks are no ordinary ones with long lives.
struct Standard {
    /// For each block that was freed after reaching their age, this many were not.
    kept_per_freed: u64,
    /// Even with a heavy tail, a block lives `k` times that long only once in `k`. So each window with
    /// old blocks counts `ln k`, and this is the least sum.
    min_log_odds: f64,
}

const PROOF: Standard = Standard { kept_per_freed: 50, min_log_odds: 9.0 };
const SUSPICIONS: [Standard; 3] = [
    Standard { kept_per_freed: 50, min_log_odds: 3.0 },
    Standard { kept_per_freed: 4, min_log_odds: 3.5 },
    Standard { kept_per_freed: 2, min_log_odds: 5.0 },
];

#[derive(Default)]
pub struct Kept {
    pub lifetimes: Vec<Lifetime>,
    /// By window of birth.
    pub gains: Vec<WindowGain>,
    /// Blocks from after this tick are too young to judge.
    pub horizon: f64,
    /// Most of them might just be the longest lives of a stack that frees its blocks.
    pub is_only_suspected: bool,
    /// Most of them are from a stack that frees its other blocks.
    pub are_exceptions: bool,
}

impl Kept {
    pub fn new(clock: &Clock<'_>, stacks: &[&StackSummary]) -> Self {
        let mut found = Self { horizon: clock.end_of_work, ..Self::default() };
        let mut weightiest = Bytes(0);
        for stack in stacks {
            let Some(own) = Self::of_stack(clock, stack) else { continue };
            let weight: Bytes = own.lifetimes.iter().map(|life| life.blocks.bytes).sum();
            if own.lifetimes.iter().any(|life| life.born != own.lifetimes[0].born) && weight > weightiest {
                (weightiest, found.horizon, found.is_only_suspected) =
                    (weight, own.horizon, own.is_only_suspected);
                found.are_exceptions = !only_accumulates(stack);
            }
            found.lifetimes.extend(own.lifetimes);
        }
        let mut by_birth = BTreeMap::<usize, Holding>::new();
        found.lifetimes.iter().for_each(|life| *by_birth.entry(life.born.into()).or_default() += life.blocks);
        found.gains = by_birth.into_iter().map(|(window, blocks)| WindowGain { window, blocks }).collect();
        found.horizon = found.horizon.max(clock.span(&found.gains).to);
        found
    }

    fn of_stack(clock: &Clock<'_>, stack: &StackSummary) -> Option<Self> {
        let known = stack.lifetimes.iter().filter(|life| usize::from(life.born) < clock.windows.len());
        let (mut alive, freed): (Vec<Lifetime>, Vec<_>) =
            known.clone().partition(|life| is_alive(life, clock.shutdown));
        let like = *alive.last()?;
        if only_accumulates(stack) && freed.is_empty() {
            // Its youngest blocks may have gone at shutdown, too soon to be listed.
            let last = clock
                .windows
                .partition_point(|window| window.start <= stack.last_allocation)
                .saturating_sub(1);
            let mut unlisted = stack.allocated;
            stack.lifetimes.iter().for_each(|life| unlisted -= life.blocks);
            if unlisted.count > 0 && last + 1 >= clock.shutdown {
                alive.push(Lifetime { tags: UNKNOWN_TAGS, born: last as u8, blocks: unlisted, ..like });
            }
            return Some(Self { lifetimes: alive, horizon: clock.end_of_work, ..Self::default() });
        }
        // Shutdown did not begin for this stack until its blocks began to go.
        let held_at = |window| -> Bytes {
            let old = alive
                .iter()
                .filter(|life| usize::from(life.born) + 2 <= clock.shutdown && is_alive(life, window));
            old.map(|life| life.blocks.bytes).sum()
        };
        let most = held_at(clock.shutdown).0;
        let last = clock.last_working.max(clock.shutdown);
        let shutdown = (clock.shutdown..=last).rfind(|window| held_at(*window).0 >= most - most / 10)?;
        let (mut alive, freed): (Vec<Lifetime>, Vec<_>) = known.partition(|life| is_alive(life, shutdown));
        let youngest = |standard| youngest_kept(clock, shutdown, &alive, &freed, standard);
        let (youngest, is_only_suspected) = youngest(&PROOF)
            .map(|born| (born, false))
            .or_else(|| Some((SUSPICIONS.iter().find_map(youngest)?, true)))?;
        alive.retain(|life| usize::from(life.born) <= youngest);
        Some(Self { lifetimes: alive, horizon: clock.end(youngest), is_only_suspected, ..Self::default() })
    }
}

/// The last window whose survivors count as kept.
fn youngest_kept(
    clock: &Clock<'_>,
    shutdown: usize,
    alive: &[Lifetime],
    freed: &[Lifetime],
    standard: &Standard,
) -> Option<usize> {
    let mut survivors = vec![0u64; clock.windows.len()];
    for life in alive {
        let count = &mut survivors[usize::from(life.born)];
        *count = count.saturating_add(life.blocks.count);
    }
    let age = |born: usize| (clock.start(shutdown) - clock.end(born)).max(1.0);
    let length = |life: &Lifetime| {
        life.ended.map_or(0.0, |end| clock.end(end.window.into()) - clock.start(life.born.into()))
    };
    let mut lives: Vec<_> = freed.iter().map(|life| (length(life), life.blocks.count as f64)).collect();
    lives.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut outliving: f64 = lives.iter().map(|(_, count)| count).sum();
    // Lives of under two windows are not listed, so younger blocks may be ordinary too.
    let youngest = (0..shutdown.saturating_sub(1)).rfind(|born| {
        while let Some((_, count)) = lives.pop_if(|(length, _)| *length < age(*born)) {
            outliving -= count;
        }
        outliving * standard.kept_per_freed as f64
            <= survivors[..=*born].iter().map(|count| *count as f64).sum()
    })?;
    let births = (0..=youngest).filter(|born| survivors[*born] > 0);
    (births.map(|born| (age(born) / age(youngest)).ln()).sum::<f64>() >= standard.min_log_odds)
        .then_some(youngest)
}

/// Whether the blocks were still there when `window` began.
pub fn is_alive(life: &Lifetime, window: usize) -> bool {
    life.ended.is_none_or(|ending| usize::from(ending.window) >= window)
}

/// The stack's blocks from the window `since` onwards that were still there at shutdown.
pub fn survivors_since(clock: &Clock<'_>, stack: &StackSummary, since: usize) -> Holding {
    let mut sum = Holding::default();
    let survives = |life: &&Lifetime| usize::from(life.born) >= since && is_alive(life, clock.shutdown);
    stack.lifetimes.iter().filter(survives).for_each(|life| sum += life.blocks);
    sum
}

/// Whether the stack at one time held all that it ever allocated.
pub fn only_accumulates(stack: &StackSummary) -> bool {
    stack.most == stack.allocated.bytes
}
