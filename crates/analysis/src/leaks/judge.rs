//! The verdict on one site. It asks, in turn: which blocks did the site keep, did they keep pace with
//! the work, did they come with the program's cycle, and did the floor rise all the same?
//! `docs/leaks.md` gives the method.

use std::cmp::Reverse;

use vramtrace_format::{Holding, Level, Lifetime, PlaceSummary, StackSummary};

use super::circumstances::{Circumstances, Ending, Round};
use super::clock::{Clock, WindowGain, total};
use super::floor::{self, FEW_BLOCKS};
use super::kept::{Kept, is_alive, only_accumulates, survivors_since};
use super::loops::{self, Loops};
use super::outcome::{self, EDGE_SHARE};
use super::pace::{self, Pace};
use super::{Doubt, Reread, Verdict};
use crate::Recording;

/// Fewer may be a program probing for what fits.
const FAILURES_OF_A_FULL_CARD: u64 = 3;
/// Fewer stacks that each keep one block are workspaces and tables, made at their first use.
const MIN_PATHS_OF_A_LEAK: usize = 8;
/// So many of a site's stacks, those that hold most, are also judged one by one.
const MAX_FLOORS_APART: usize = 8;

pub struct Judge<'a> {
    place: &'a PlaceSummary,
    loops: &'a Loops,
    givers: Vec<&'a StackSummary>,
    pub clock: Clock<'a>,
    ending: Ending,
    is_joined: bool,
}

#[derive(Default)]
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
    /// It grew until the program turned to other work.
    pub stopped_with_its_work: bool,
    pub reread: Option<Reread>,
    /// It is a leak that grows no more.
    pub had_stopped: bool,
}

impl Judgement {
    fn of_growth(doubt: Option<Doubt>, gains: &[WindowGain], survivors: &[Lifetime]) -> Self {
        let first = gains.first().map_or(usize::MAX, |gain| gain.window);
        Self {
            verdict: if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Growing },
            doubt,
            gains: gains.to_vec(),
            held: total(gains),
            blocks_gained: Some(total(gains).count),
            survivors: survivors.iter().filter(|life| usize::from(life.born) >= first).copied().collect(),
            stopped_with_its_work: false,
            reread: None,
            had_stopped: false,
        }
    }
}

impl<'a> Judge<'a> {
    pub fn new(recording: &Recording, place: &'a PlaceSummary, loops: &'a Loops) -> Self {
        let is_out_of_memory =
            recording.summary.places.iter().any(|place| place.out_of_memory.unrecovered.is_some());
        let ending = match recording.catalog.exit_code().or(recording.catalog.fatal_signal()) {
            _ if is_out_of_memory => Ending::OutOfMemory,
            Some(_) => Ending::CutShort,
            None => Ending::Normally,
        };
        let has_given_back = |stack: &&StackSummary| stack.lifetimes.iter().any(|life| life.ended.is_some());
        let mut givers: Vec<_> = place.stacks.iter().filter(has_given_back).collect();
        givers.sort_by_key(|stack| Reverse(stack.most));
        givers.truncate(loops::MAX_STACKS);
        Self {
            place,
            loops,
            givers,
            clock: Clock::new(&place.windows.list, recording.summary.work, recording.duration),
            ending,
            is_joined: recording.is_joined(),
        }
    }

    /// A judge of the run up to its first shortage, if the card then stayed full. A leak stops
    /// there for want of room, which would otherwise pass for a plateau.
    pub fn until_shortage(&self) -> Option<Self> {
        let state = &self.place.out_of_memory;
        let first = state.first.as_ref()?;
        let last = state.unrecovered.as_ref().filter(|_| state.recoveries > 0);
        let later_failures = [state.recoveries, first.fallout, last.map_or(0, |last| last.fallout)];
        if later_failures.into_iter().fold(0, u64::saturating_add) < FAILURES_OF_A_FULL_CARD {
            return None;
        }
        let windows = &self.clock.windows
            [..self.clock.windows.partition_point(|window| window.start <= first.call.time)];
        Some(Self {
            clock: Clock::new(windows, windows.last()?.work_at_end, first.call.time),
            ending: Ending::OutOfMemory,
            givers: self.givers.clone(),
            ..*self
        })
    }

    /// `None` for a site that holds nothing for long.
    pub fn judge(&self, stacks: &[&StackSummary]) -> Option<Judgement> {
        let last_window = self.clock.windows.len().checked_sub(1)?;
        // Most sites only make temporaries.
        stacks.iter().find(|stack| !stack.levels.is_empty())?;
        let lows = floor::lows(last_window + 2, stacks.iter().map(|stack| &*stack.levels));
        let lows = &lows[..=self.clock.shutdown];
        let kept = Kept::new(&self.clock, stacks);
        let held =
            lows.iter().rev().take(2).copied().chain([total(&kept.gains)]).max_by_key(|held| held.bytes)?;

        let by_kept = self.by_kept_blocks(stacks, lows);
        let is_decided = by_kept.as_ref().is_some_and(|found| found.doubt.is_none_or(Doubt::explains_growth));
        let by_floor = (!is_decided).then(|| self.by_floor(stacks, lows)).flatten();
        match [by_kept, by_floor].into_iter().flatten().min_by_key(|found| found.verdict) {
            Some(found) if self.ending == Ending::OutOfMemory && is_last_request(stacks, &found) => {
                let (verdict, doubt) = (Verdict::Inconclusive, Some(Doubt::LikeOneRequest));
                Some(Judgement { verdict, doubt, held, ..found })
            }
            Some(found) => Some(Judgement { held, ..found }),
            None => Some(Judgement {
                verdict: self.settled(stacks, &kept, lows, held)?,
                held,
                ..Judgement::default()
            }),
        }
    }

    /// For a site that is known to grow by other evidence. `None` if it kept too few blocks to show it.
    pub fn as_growing(&self, stacks: &[&StackSummary]) -> Option<Judgement> {
        let kept = Kept::new(&self.clock, stacks);
        let gains = Some(pace::without_warm_up(&kept.gains)).filter(|gains| gains.len() > 1)?;
        let stopped_with_its_work =
            matches!(pace::classify(&self.clock, gains, kept.horizon, false), Pace::Ended);
        Some(Judgement { stopped_with_its_work, ..Judgement::of_growth(None, gains, &kept.lifetimes) })
    }

    fn by_kept_blocks(&self, all_stacks: &[&StackSummary], lows: &[Holding]) -> Option<Judgement> {
        let mut stacks = self.without_warm_up(all_stacks);
        let together = self.by_kept_blocks_of(&stacks, lows)?;
        // The phases of one pass may follow each other so evenly that together they look steady.
        stacks.sort_by_key(|stack| Reverse(stack.live.count.max(stack.lifetimes.len() as u64)));
        let is_a_phase = |stack: &&StackSummary| {
            let alone = self.by_kept_blocks_of(&[stack], lows).map(|found| found.doubt);
            let is_brief = loops::span_of(stack).length() < self.clock.span(&together.gains).length() / 2.0;
            alone.is_none_or(|doubt| doubt.is_some_and(|doubt| is_brief || doubt.explains_growth()))
        };
        let are_phases = together.doubt.is_none()
            && stacks.len() > 1
            && stacks[0].allocated.count >= MIN_PATHS_OF_A_LEAK as u64
            && stacks.iter().take(MIN_PATHS_OF_A_LEAK).all(is_a_phase);
        Some(if are_phases {
            Judgement { verdict: Verdict::Inconclusive, doubt: Some(Doubt::LikeOnePass), ..together }
        } else {
            together
        })
    }

    fn by_kept_blocks_of(&self, stacks: &[&StackSummary], lows: &[Holding]) -> Option<Judgement> {
        let kept = Kept::new(&self.clock, stacks);
        let late_gains = Some(pace::without_warm_up(&kept.gains)).filter(|gains| !gains.is_empty())?;
        let pace = pace::classify(&self.clock, &kept.gains, kept.horizon, kept.are_exceptions);
        let gains = if let Pace::Steady(gains) | Pace::Unsure(_, gains) = pace { gains } else { late_gains };
        // The last request may well be the longest by a little.
        if !is_backed(gains, lows) || kept.is_only_suspected && went_by_the_usual_free(stacks, &kept) {
            return None;
        }
        let has_ended = matches!(pace, Pace::Ended);
        let around = self.circumstances(stacks, gains, has_ended);
        let own_doubt = match () {
            _ if went_by_the_usual_free(stacks, &kept) => Some(Doubt::LikeOneRequest),
            _ => kept.is_only_suspected.then_some(Doubt::LikeLoad),
        };
        let doubt = match pace {
            Pace::Steady(_) => own_doubt.or_else(|| outcome::doubt(&around)),
            Pace::Unsure(doubt, _) => own_doubt.or_else(|| outcome::doubt(&around)).or(Some(doubt)),
            Pace::Ended => {
                outcome::doubt_after_the_end(&around, kept.horizon).or(own_doubt.and(Some(Doubt::Stopped)))
            }
        };
        let with_first_gains = self.circumstances(stacks, &kept.gains, true);
        let may_be_over = match pace {
            Pace::Steady(_) => false,
            Pace::Unsure(..) => with_first_gains.round() > Round::Bare,
            Pace::Ended => doubt.is_some(),
        };
        (!may_be_over || !outcome::is_warm_up(&with_first_gains)).then(|| Judgement {
            stopped_with_its_work: has_ended && doubt.is_none(),
            ..Judgement::of_growth(doubt, gains, &kept.lifetimes)
        })
    }

    /// The stacks that kept blocks, without those that did so only in warm-up. One line may load weights
    /// and leak too.
    fn without_warm_up<'s>(&self, stacks: &[&'s StackSummary]) -> Vec<&'s StackSummary> {
        let keeping = stacks.iter().map(|stack| (*stack, Kept::new(&self.clock, &[stack])));
        let keeping: Vec<_> = keeping.filter(|(_, kept)| !kept.gains.is_empty()).collect();
        // A leak may come by a new path each time.
        let is_single = |kept: &Kept| total(&kept.gains).count == 1;
        let is_late = |kept: &Kept| self.clock.span(&kept.gains).from >= EDGE_SHARE * self.clock.end_of_work;
        let late_singles = keeping.iter().filter(|(_, kept)| is_single(kept) && is_late(kept)).count();
        let is_over = |stack: &StackSummary, kept: &Kept| {
            (late_singles < MIN_PATHS_OF_A_LEAK || !is_single(kept) || !is_late(kept))
                && matches!(pace::classify(&self.clock, &kept.gains, kept.horizon, false), Pace::Ended)
                && outcome::is_warm_up(&self.circumstances(&[stack], &kept.gains, true))
        };
        keeping.iter().filter(|(stack, kept)| !is_over(stack, kept)).map(|(stack, _)| *stack).collect()
    }

    fn circumstances<'s>(
        &'s self,
        stacks: &'s [&'s StackSummary],
        gains: &'s [WindowGain],
        has_ended: bool,
    ) -> Circumstances<'s> {
        let since = gains.first().map_or(0, |gain| gain.window);
        let kept = stacks.iter().map(|stack| survivors_since(&self.clock, stack, since).count);
        Circumstances {
            clock: &self.clock,
            loops: self.loops,
            place: self.place,
            givers: &self.givers,
            stacks,
            gains,
            repeats: kept.max().unwrap_or(0),
            has_ended,
            ending: self.ending,
            is_joined: self.is_joined,
        }
    }

    fn by_floor(&self, stacks: &[&StackSummary], lows: &[Holding]) -> Option<Judgement> {
        let holds = |stack: &&&StackSummary| {
            !only_accumulates(stack) && stack.levels.iter().any(|level| level.last.count > 0)
        };
        let mut turning_over: Vec<_> = stacks.iter().filter(holds).copied().collect();
        let together = self.by_floor_of(&turning_over);
        // One line may make temporaries and reload weights too, and their moves can hide a stack's rise.
        turning_over.sort_by_cached_key(|stack| Reverse(survivors_since(&self.clock, stack, 0).bytes));
        let apart = turning_over.iter().take(if turning_over.len() > 1 { MAX_FLOORS_APART } else { 0 });
        let apart = apart.filter_map(|stack| self.by_floor_of(&[stack]));
        together
            .into_iter()
            .chain(apart.filter(|found| is_backed(&found.gains, lows)))
            .min_by_key(|found| found.verdict)
    }

    fn by_floor_of(&self, turning_over: &[&StackSummary]) -> Option<Judgement> {
        let rise = floor::rise(&self.clock, turning_over)?;
        let is_counted =
            |life: &&Lifetime| rise.blocks_gained.is_some() && is_alive(life, self.clock.shutdown);
        let alive: Vec<_> =
            turning_over.iter().flat_map(|stack| &stack.lifetimes).filter(is_counted).copied().collect();
        Some(Judgement {
            blocks_gained: rise.blocks_gained,
            ..Judgement::of_growth(rise.doubt, &rise.gains, &alive)
        })
    }

    /// `None` if what the site holds comes and goes.
    fn settled(
        &self,
        stacks: &[&StackSummary],
        kept: &Kept,
        lows: &[Holding],
        held: Holding,
    ) -> Option<Verdict> {
        let is_pure = stacks.iter().all(|stack| only_accumulates(stack));
        let late = &lows[lows.len() / 2..lows.len() - 1];
        // A workspace is gone for a moment when it is regrown, and comes back larger.
        let gone = late.iter().filter(|low| low.count == 0).count();
        let stays =
            !late.is_empty() && (gone == 0 || 10 * gone <= late.len() && floor::drawdown(late) < held.bytes);
        if held.count == 0 || kept.gains.is_empty() && !stays {
            return None;
        }
        let filled_while_working =
            kept.gains.len() > 1 && self.circumstances(stacks, &kept.gains, true).round() > Round::Bare;
        Some(if held.count > FEW_BLOCKS && (!is_pure || filled_while_working) {
            Verdict::Plateau
        } else {
            Verdict::OneOff
        })
    }
}

/// A cache's survivors can look like growth while its total stays flat.
fn is_backed(gains: &[WindowGain], lows: &[Holding]) -> bool {
    let since = lows.get(gains[0].window..lows.len() - 1).unwrap_or_default();
    let Some((first, last)) = since.first().zip(since.last()) else { return true };
    let counted = &gains[..gains.partition_point(|gain| gain.window + 2 < lows.len())];
    (last.bytes - first.bytes + floor::drawdown(since)).0 >= total(counted).bytes.0 / 2
}

/// They were not forgotten, if they went in the end just as the stack's earlier blocks had.
fn went_by_the_usual_free(stacks: &[&StackSummary], kept: &Kept) -> bool {
    stacks.iter().all(|stack| stack.freed_by.len() == 1 && !only_accumulates(stack))
        && kept.lifetimes.iter().all(|life| life.ended.is_some())
}

/// The stacks used to free their blocks, and then kept each one. So does a request that is too long for the card.
fn is_last_request(stacks: &[&StackSummary], found: &Judgement) -> bool {
    let (Some(first), Some(_)) = (found.gains.first(), found.blocks_gained) else { return false };
    let has_stopped_freeing = |stack: &&StackSummary| {
        let mut since = stack.levels.iter().filter(|level| usize::from(level.window) > first.window);
        let freed = |level: &Level| level.allocations.saturating_sub(level.last.count);
        let freed_before = since.next().map_or(0, freed);
        // In the last window the program may have given up, and freed them all.
        freed_before > found.blocks_gained.unwrap_or(0) / 2
            && since.rev().skip(1).all(|level| freed(level) == freed_before)
    };
    stacks.iter().all(has_stopped_freeing)
}
