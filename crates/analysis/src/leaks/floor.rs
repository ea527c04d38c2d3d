//! How the floor of one site's live bytes moved, and the verdict that follows.
//!
//! Two views of the floor are tried in turn. The first counts only blocks that have outlived every
//! block from the same stack that was freed in the ordinary way, so churn cannot hide a small leak
//! however large it is. The second is the least that the site held in each window, which also
//! shows a buffer that is forever replaced by a larger one.

use std::collections::BTreeMap;

use vramtrace_format::{Bytes, Holding, Level, Lifetime, Nanos, Place, PlaceSummary, StackSummary, TagSetId};

use super::growth::{self, Clock, Growth, WindowGain};
use super::{Doubt, Verdict};
use crate::Recording;

/// Survivors are evidence only over this many times the site's longest ordinary lifetime.
const LIFETIMES_OF_EVIDENCE: f64 = 3.0;
/// A workspace that doubles does so fewer times than this.
const MIN_REGROWTHS: usize = 12;
/// A workspace is at most this many blocks. A KV cache is more.
const FEW_BLOCKS: u64 = 3;
/// A model is loaded from at least this many stacks.
const STACKS_OF_A_MODEL: usize = 4;
/// Loading frees at most this much for each byte and block that it keeps.
const LOADING_TURNOVER: f64 = 2.5;
/// One line loads at most two blocks for each layer of the deepest models.
const MAX_LOADED_BLOCKS: u64 = 256;
/// Fewer may be a program probing for what fits.
const FAILURES_OF_A_FULL_CARD: u64 = 3;
/// A cache evicts in at least this many windows.
const EVICTING_WINDOWS: usize = 6;

/// On blocks that went too soon for their tags to be listed.
pub const UNKNOWN_TAGS: TagSetId = TagSetId(u32::MAX);

pub struct Judge<'a> {
    place: &'a PlaceSummary,
    /// It is the outermost heap on a GPU.
    is_on_a_device: bool,
    pub clock: Clock<'a>,
    duration: Nanos,
    /// The time of the process's last allocation, anywhere.
    busy_until: Nanos,
    accumulating_stacks: usize,
    ends_out_of_memory: bool,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub doubt: Option<Doubt>,
    /// The gains after warm-up. Empty for a site that has settled.
    pub gains: Vec<WindowGain>,
    /// What the site held when shutdown began.
    pub held: Holding,
    /// `None` if the number of its blocks did not grow.
    pub blocks_gained: Option<u64>,
    /// The blocks that make up the gains.
    pub survivors: Vec<Lifetime>,
}

impl Judgement {
    fn new(
        verdict: Verdict,
        doubt: Option<Doubt>,
        held: Holding,
        gains: &[WindowGain],
        survivors: &[Lifetime],
    ) -> Self {
        let first = gains.first().map_or(usize::MAX, |gain| gain.window);
        let survivors = survivors.iter().filter(|life| usize::from(life.born) >= first).copied().collect();
        Self {
            verdict,
            doubt,
            gains: gains.to_vec(),
            held,
            blocks_gained: Some(total(gains).count),
            survivors,
        }
    }
}

struct Survivors {
    lifetimes: Vec<Lifetime>,
    gains: Vec<WindowGain>,
    horizon: usize,
    /// In allocations.
    longest_ordinary_life: f64,
}

impl<'a> Judge<'a> {
    pub fn new(recording: &Recording, place: &'a PlaceSummary) -> Self {
        let accumulates = |stack: &&StackSummary| only_accumulates(stack) && stack.allocated.count > 2;
        let accumulating_stacks = place.stacks.iter().filter(accumulates).count();
        Self {
            place,
            clock: Clock::new(&place.windows.list),
            is_on_a_device: recording.heap(place.place).gpu_or_tensors().is_some(),
            duration: recording.duration,
            busy_until: recording.busy_until(),
            accumulating_stacks,
            ends_out_of_memory: place.out_of_memory.unrecovered.is_some(),
        }
    }

    /// A judge of the run up to its first shortage, if the card then stayed full. A leak stops
    /// there for want of room, which would otherwise pass for a plateau.
    pub fn until_shortage(&self) -> Option<Self> {
        let state = &self.place.out_of_memory;
        let first = state
            .first
            .as_ref()
            .filter(|first| state.recoveries.saturating_add(first.fallout) >= FAILURES_OF_A_FULL_CARD)?;
        let windows = &self.clock.windows
            [..self.clock.windows.partition_point(|window| window.start <= first.call.time)];
        Some(Self {
            clock: Clock::new(windows),
            duration: first.call.time,
            busy_until: self.busy_until.min(first.call.time),
            ends_out_of_memory: true,
            ..*self
        })
    }

    /// `None` for a site that holds nothing for long.
    pub fn judge(&self, stacks: &[&StackSummary]) -> Option<Judgement> {
        self.clock.windows.last()?;
        let (survivors, lows) = (
            self.survivors(stacks),
            lows(self.clock.windows.len(), stacks.iter().map(|stack| &*stack.levels)),
        );
        // The highest, so that a window in which the site was already being emptied is left out.
        let shutdown = self.clock.shutdown_candidates().max_by_key(|window| lows[*window].bytes)?;
        let lows = &lows[..=shutdown];
        let held = [lows[shutdown], total(&survivors.gains)].into_iter().max_by_key(|held| held.bytes)?;
        let judgement = |verdict, doubt, gains: &[WindowGain], survivors: &[Lifetime]| {
            Judgement::new(verdict, doubt, held, gains, survivors)
        };

        let by_survivors = self.by_survivors(stacks, &survivors, lows);
        if let Growth::Steady(gains) = by_survivors {
            return Some(judgement(Verdict::Growing, None, gains, &survivors.lifetimes));
        }
        // Where nothing is freed along the way, the survivors are the floor and have said it all.
        let is_pure = stacks.iter().all(|stack| only_accumulates(stack));
        let is_settled =
            is_pure || matches!(by_survivors, Growth::Unsure(Doubt::LikeLoading | Doubt::LikeOneRequest, _));
        let rises = rises(lows);
        if let Some((doubt, gains, blocks_gained)) = self.by_lows(&rises, lows).filter(|_| !is_settled) {
            let is_counted = |life: &&Lifetime| blocks_gained.is_some() && is_alive(life, shutdown);
            let alive: Vec<_> =
                stacks.iter().flat_map(|stack| &stack.lifetimes).filter(is_counted).copied().collect();
            return Some(Judgement { blocks_gained, ..judgement(in_doubt(doubt), doubt, gains, &alive) });
        }
        if let Growth::Unsure(doubt, gains) = by_survivors {
            return Some(judgement(Verdict::Inconclusive, Some(doubt), gains, &survivors.lifetimes));
        }

        let stays = lows[shutdown / 2..].iter().all(|low| low.count > 0);
        if held.count == 0
            || !(stays || is_pure || rises.len() <= MIN_REGROWTHS && drawdown(lows) < held.bytes)
        {
            return None;
        }
        let mut evictions: Vec<_> = stacks
            .iter()
            .flat_map(|stack| &stack.lifetimes)
            .filter_map(|life| life.ended)
            .map(|ending| ending.window)
            .collect();
        evictions.retain(|window| usize::from(*window) < shutdown);
        evictions.sort_unstable();
        evictions.dedup();
        // A workspace's earlier sizes end too, but there is never more than a few of it.
        let filled_while_working = survivors.gains.len() > 1 && !self.is_quiet_growth(&survivors.gains);
        let is_cache = held.count > FEW_BLOCKS
            && (!is_pure || evictions.len() >= EVICTING_WINDOWS || filled_while_working);
        Some(judgement(if is_cache { Verdict::Plateau } else { Verdict::OneOff }, None, &[], &[]))
    }

    /// For a site that is known to grow by other evidence. `None` if it has too few survivors to show it.
    pub fn by_its_survivors(&self, stacks: &[&StackSummary], doubt: Option<Doubt>) -> Option<Judgement> {
        let survivors = self.survivors(stacks);
        let gains = Some(growth::without_warm_up(&survivors.gains)).filter(|gains| gains.len() > 1)?;
        Some(Judgement::new(in_doubt(doubt), doubt, total(&survivors.gains), gains, &survivors.lifetimes))
    }

    fn by_survivors<'s>(
        &self,
        stacks: &[&StackSummary],
        survivors: &'s Survivors,
        lows: &[Holding],
    ) -> Growth<'s> {
        let growth = growth::classify(&self.clock, &survivors.gains, survivors.horizon);
        let (Growth::Steady(gains) | Growth::Unsure(_, gains)) = growth else { return growth };
        let first = gains[0].window;
        // A cache's survivors can look like growth while its total stays flat.
        let since = lows.get(first..).unwrap_or_default();
        let rise = since.last().zip(since.first()).map_or(Bytes(0), |(last, first)| last.bytes - first.bytes);
        let is_backed = (rise + drawdown(since)).0 >= total(&gains[..gains.len() - 1]).bytes.0 / 2;
        let span = self.clock.end(survivors.horizon) - self.clock.start(first);
        if !is_backed || span < LIFETIMES_OF_EVIDENCE * survivors.longest_ordinary_life {
            Growth::Stopped
        } else if !self.is_on_a_device && self.clock.was_idle_after(gains, self.busy_until) {
            // This place's own clock stands still while the devices go on working.
            Growth::Stopped
        } else if matches!(self.place.place, Place::Objects(_))
            && self.clock.was_idle_after(gains, self.duration)
        {
            Growth::Unsure(Doubt::JustStopped, gains)
        } else if is_emptied_time_and_again(stacks, survivors, lows.get(first)) || is_one_pass(stacks) {
            Growth::Unsure(Doubt::LikeOneRequest, gains)
        } else if (self.is_on_a_device || matches!(self.place.place, Place::SubAllocator(_)))
            && total(gains).count <= MAX_LOADED_BLOCKS * stacks.len() as u64
            && self.is_like_loading(gains)
        {
            let worked_afterwards = self.clock.total() - self.clock.end(gains[gains.len() - 1].window)
                > self.clock.total() / gains.len() as f64;
            if worked_afterwards { Growth::Stopped } else { Growth::Unsure(Doubt::LikeLoading, gains) }
        } else {
            growth
        }
    }

    /// The rises after warm-up, if they are steady and stand out from the site's ups and downs.
    fn by_lows<'s>(
        &self,
        rises: &'s [WindowGain],
        lows: &[Holding],
    ) -> Option<(Option<Doubt>, &'s [WindowGain], Option<u64>)> {
        let Growth::Steady(gains) = growth::classify(&self.clock, rises, lows.len() - 1) else { return None };
        // A cache that filled and then wanders also has a floor that never falls, so the second
        // half has to make the case by itself.
        let middle = (gains[0].window + lows.len()) / 2;
        let late_gain = total(&gains[gains.partition_point(|gain| gain.window < middle)..]).bytes.0;
        let stands_out = late_gain / 2 > drawdown(lows).0 && late_gain >= total(gains).bytes.0 / 3;
        let (blocks_before, blocks) = (lows[middle].count, lows[lows.len() - 1].count);
        let is_same_blocks = blocks <= blocks_before.saturating_add(blocks_before / 4);
        let blocks_gained = (!is_same_blocks).then(|| blocks.saturating_sub(lows[gains[0].window - 1].count));
        let doubt = (blocks > FEW_BLOCKS && is_same_blocks).then_some(Doubt::LikeOneRequest);
        (gains.len() >= MIN_REGROWTHS && stands_out).then_some((doubt, gains, blocks_gained))
    }

    fn is_like_loading(&self, gains: &[WindowGain]) -> bool {
        let (before, during) = (
            self.traffic(0..gains[0].window),
            self.traffic(gains[0].window..gains[gains.len() - 1].window + 1),
        );
        let resident_before = before.0.bytes - before.1.bytes;
        let has_signs =
            self.accumulating_stacks >= STACKS_OF_A_MODEL || self.clock.was_idle_after(gains, self.duration);
        let began_with_the_run = resident_before.0 < (during.0.bytes - during.1.bytes).0 / 2;
        // The KV cache's slabs come after the weights, and a card that is too small ends the run there.
        let died_setting_up =
            self.ends_out_of_memory && during.1.count == 0 && total(gains).count <= MAX_LOADED_BLOCKS;
        died_setting_up || (has_signs && began_with_the_run && self.is_quiet_growth(gains))
    }

    /// Little was freed, anywhere in this place, while these gains were made.
    fn is_quiet_growth(&self, gains: &[WindowGain]) -> bool {
        let (mut kept, freed) =
            self.traffic(gains[0].window..gains[gains.len() - 1].window.max(gains[0].window + 1));
        kept -= freed;
        let is_little = |freed: u64, kept: u64| freed as f64 <= LOADING_TURNOVER * kept as f64;
        is_little(freed.count, kept.count) && is_little(freed.bytes.0, kept.bytes.0)
    }

    /// What was allocated, and what was freed.
    fn traffic(&self, windows: std::ops::Range<usize>) -> (Holding, Holding) {
        let mut traffic = <(Holding, Holding)>::default();
        for window in &self.clock.windows[windows] {
            traffic.0 += window.allocated;
            traffic.1 += window.freed;
        }
        traffic
    }

    /// The last candidate window in which `level` is still near its height.
    fn shutdown(&self, level: impl Fn(usize) -> Bytes) -> usize {
        let height = self.clock.shutdown_candidates().map(&level).max().unwrap_or_default().0;
        self.clock.shutdown_candidates().rfind(|window| level(*window).0 >= height - height / 10).unwrap_or(0)
    }

    fn survivors(&self, stacks: &[&StackSummary]) -> Survivors {
        let clock = &self.clock;
        let is_known = |life: &&Lifetime| usize::from(life.born) < clock.windows.len();
        let all = || stacks.iter().flat_map(|stack| &stack.lifetimes).filter(is_known);
        let earliest = *clock.shutdown_candidates().start();
        let shutdown = self.shutdown(|window| {
            all()
                .filter(|life| usize::from(life.born) < earliest && is_alive(life, window))
                .map(|life| life.blocks.bytes)
                .sum()
        });

        let mut found = Survivors {
            lifetimes: Vec::new(),
            gains: Vec::new(),
            horizon: shutdown,
            longest_ordinary_life: 0.0,
        };
        let mut by_birth = BTreeMap::<usize, Holding>::new();
        let mut weightiest = Bytes(0);
        for stack in stacks {
            let (mut alive, ordinary): (Vec<Lifetime>, Vec<_>) =
                stack.lifetimes.iter().filter(is_known).partition(|life| is_alive(life, shutdown));
            alive.retain(|life| usize::from(life.born) <= shutdown);
            let length = |life: &Lifetime| {
                life.ended
                    .map_or(0.0, |ending| clock.end(ending.window.into()) - clock.start(life.born.into()))
            };
            let longest = ordinary.iter().map(length).fold(0.0, f64::max);
            let mut horizon = shutdown;
            if only_accumulates(stack) && ordinary.is_empty() {
                // It never freed before its last allocation. Its youngest blocks may have gone
                // at shutdown too soon to be listed.
                let last = clock
                    .windows
                    .partition_point(|window| window.start <= stack.last_allocation)
                    .saturating_sub(1);
                let mut unlisted = stack.allocated;
                stack.lifetimes.iter().for_each(|life| unlisted -= life.blocks);
                if let Some(like) =
                    alive.last().copied().filter(|_| unlisted.count > 0 && last + 1 >= shutdown)
                {
                    alive.push(Lifetime {
                        tags: UNKNOWN_TAGS,
                        born: last.min(shutdown) as u8,
                        blocks: unlisted,
                        ..like
                    });
                }
            } else {
                let is_overdue =
                    |born: &usize| born + 2 <= shutdown && clock.start(shutdown) - clock.end(*born) > longest;
                let Some(youngest) = (0..shutdown).rfind(is_overdue) else { continue };
                horizon = youngest;
                alive.retain(|life| usize::from(life.born) <= youngest);
            }
            let weight: Bytes = alive.iter().map(|life| life.blocks.bytes).sum();
            if alive.iter().any(|life| (life.born, life.ended) != (alive[0].born, alive[0].ended))
                && weight > weightiest
            {
                (weightiest, found.horizon, found.longest_ordinary_life) = (weight, horizon, longest);
            }
            alive.iter().for_each(|life| *by_birth.entry(life.born.into()).or_default() += life.blocks);
            found.lifetimes.extend(alive);
        }
        found.gains = by_birth.into_iter().map(|(window, blocks)| WindowGain { window, blocks }).collect();
        found.horizon = found.horizon.max(found.gains.last().map_or(0, |gain| gain.window));
        found
    }
}

/// The least that some stacks or tags held together in each window.
pub fn lows<'a>(windows: usize, all_levels: impl Iterator<Item = &'a [Level]>) -> Vec<Holding> {
    let mut lows = vec![Holding::default(); windows];
    for levels in all_levels {
        let (mut levels, mut carried) = (levels.iter().peekable(), Holding::default());
        for (window, low) in lows.iter_mut().enumerate() {
            let level = levels.next_if(|level| usize::from(level.window) <= window);
            *low += level.map_or(carried, |level| level.low);
            carried = level.map_or(carried, |level| level.last);
        }
    }
    lows
}

/// The survivors ended by the one free that had already taken the site down to nothing.
fn is_emptied_time_and_again(
    stacks: &[&StackSummary],
    survivors: &Survivors,
    at_start: Option<&Holding>,
) -> bool {
    let has_one_free =
        |stack: &&StackSummary| stack.freed_by.len() == 1 && stack.most < stack.allocated.bytes;
    let were_freed = survivors.lifetimes.iter().all(|life| life.ended.is_some());
    stacks.iter().all(has_one_free) && were_freed && at_start.is_some_and(|low| low.count == 0)
}

fn in_doubt(doubt: Option<Doubt>) -> Verdict {
    if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Growing }
}

pub fn total(gains: &[WindowGain]) -> Holding {
    let mut sum = Holding::default();
    gains.iter().for_each(|gain| sum += gain.blocks);
    sum
}

/// Each rise of the floor that was never undone. Each counts as one block.
fn rises(lows: &[Holding]) -> Vec<WindowGain> {
    let mut floor: Vec<_> = lows.iter().map(|low| low.bytes).collect();
    (1..floor.len()).rev().for_each(|window| floor[window - 1] = floor[window - 1].min(floor[window]));
    let rise =
        |window: usize| WindowGain { window, blocks: Holding::block(floor[window] - floor[window - 1]) };
    (1..floor.len()).map(rise).filter(|gain| gain.blocks.bytes.0 > 0).collect()
}

/// The largest fall from an earlier level.
fn drawdown(lows: &[Holding]) -> Bytes {
    let falls = lows.iter().scan(Bytes(0), |highest, low| {
        *highest = low.bytes.max(*highest);
        Some(*highest - low.bytes)
    });
    falls.max().unwrap_or_default()
}

/// Whether the blocks were still there when `window` began.
fn is_alive(life: &Lifetime, window: usize) -> bool {
    life.ended.is_none_or(|ending| usize::from(ending.window) >= window)
}

/// The line seems to have run once, through a model's layers: its first and last allocations are
/// each from a stack that made no other, as the embedding's and the logits' are.
fn is_one_pass(stacks: &[&StackSummary]) -> bool {
    let ends = [
        stacks.iter().min_by_key(|stack| stack.first_allocation),
        stacks.iter().max_by_key(|stack| stack.last_allocation),
    ];
    stacks.len() >= STACKS_OF_A_MODEL
        && ends.into_iter().flatten().all(|stack| stack.allocated.count == 1)
        && stacks.iter().all(|stack| stack.allocated.count <= MAX_LOADED_BLOCKS)
}

/// Whether the stack at one time held all that it ever allocated.
fn only_accumulates(stack: &StackSummary) -> bool {
    stack.most == stack.allocated.bytes
}
