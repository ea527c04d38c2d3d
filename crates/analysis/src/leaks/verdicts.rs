//! Judges each site of a heap, and groups those that grow together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use vramtrace_format::{Bytes, PlaceSummary, StackSummary};
use vramtrace_sites::SiteKey;

use super::evidence::Evidence;
use super::judge::{Judge, Judgement};
use super::kept::{only_accumulates, survivors_since};
use super::loops::Loops;
use super::turnover::Turnover;
use super::{Doubt, Leak, Repetition, Settled, Verdict, by_steps, by_uses};
use crate::site_index::SiteIndex;
use crate::slabs::{self, Slab};
use crate::{Recording, Site};

/// Sites grow together if this share of their gains fall within a window of each other's.
const TOGETHER_SHARE: f64 = 0.9;
/// A stack that keeps less, such as a result or a loss, needs no work after it.
const MIN_NOTABLE_GAIN: Bytes = Bytes(1 << 20);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts {
    /// Worst first.
    pub leaks: Vec<Leak>,
    /// Largest first.
    pub settled: Vec<Settled>,
    /// What the slabs that the recording does not see inside gained, if they never stopped growing.
    pub closed_slabs_gained: Option<Bytes>,
    pub repetition: Repetition,
}

impl Verdicts {
    /// `free_bytes` is the room that the run's peak left on the card.
    pub(crate) fn new(
        recording: &Recording,
        place: &PlaceSummary,
        sites: &SiteIndex<'_>,
        free_bytes: Option<Bytes>,
    ) -> Self {
        let loops = Loops::new(&recording.summary);
        let judge = Judge::new(recording, place, &loops);
        let until_shortage = judge.until_shortage();
        let free_bytes =
            free_bytes.filter(|_| until_shortage.is_none() && place.out_of_memory.unrecovered.is_none());
        let mut by_site = BTreeMap::<SiteKey, Vec<&StackSummary>>::new();
        let mut closed_slabs = Vec::new();
        for stack in &place.stacks {
            match slabs::kind(recording, sites, place.place, stack) {
                None => by_site.entry(sites.of(stack.stack).0.key()).or_default().push(stack),
                Some(Slab::Closed(_)) => closed_slabs.push(stack),
                Some(Slab::Open) => {}
            }
        }
        let of_slabs = (!closed_slabs.is_empty()).then(|| judge.judge(&closed_slabs)).flatten();
        let closed_slabs_gained = of_slabs
            .filter(|judgement| judgement.verdict == Verdict::Growing)
            .map(|judgement| judgement.gains.iter().map(|gain| gain.blocks.bytes).sum());

        let (mut found, mut settled, mut last_gains) = (Vec::new(), Vec::new(), Vec::new());
        for mut stacks in by_site.into_values() {
            let is_large_leak = |judgement: &Judgement| {
                judgement.verdict == Verdict::Growing && judgement.held.bytes.0 >= place.peak.bytes.0 / 10
            };
            let before_shortage = until_shortage
                .as_ref()
                .and_then(|judge| Some((judge, judge.judge(&stacks).filter(is_large_leak)?)));
            let Some((judge, judgement)) = before_shortage.or_else(|| Some((&judge, judge.judge(&stacks)?)))
            else {
                continue;
            };
            let Some(judgement) = by_steps::sharpen(judge, judgement, &stacks, place, &recording.summary)
            else {
                continue;
            };
            let judgement = match recording.uses.as_ref().map(|uses| uses.of(place.place)) {
                Some(Ok(log)) => by_uses::settle(judge, judgement, &stacks, log),
                _ => judgement,
            };
            let turnover = Turnover::new(recording, place, judge);
            let judgement = turnover.unless_replacing(judgement);
            let since = judgement.gains.first().map_or(0, |gain| gain.window);
            let gained = |stack: &StackSummary| survivors_since(&judge.clock, stack, since).bytes;
            stacks.sort_by_cached_key(|stack| Reverse((gained(stack), stack.most)));
            if judgement.gains.is_empty() {
                let site = sites.of(stacks[0].stack).0;
                let keeping = stacks
                    .iter()
                    .filter(|stack| only_accumulates(stack) && gained(stack) >= MIN_NOTABLE_GAIN);
                let last = keeping.max_by_key(|stack| stack.last_tick);
                last_gains.extend(last.map(|stack| (stack.last_tick, site.clone(), gained(stack))));
                settled.push(Settled { site, verdict: judgement.verdict, holding: judgement.held });
            } else {
                let evidence = Evidence { judge, judgement: &judgement, stacks: &stacks, sites };
                let windows: BTreeSet<_> = judgement.gains.iter().map(|gain| gain.window).collect();
                let free_bytes = free_bytes.filter(|_| !turnover.slows(&judgement.gains));
                found.push((evidence.leak(recording, place, free_bytes), windows));
            }
        }
        settled.sort_by_key(|settled| Reverse(settled.holding.bytes));
        found.sort_by_key(|(leak, _)| (leak.verdict, Reverse(leak.bytes)));
        for index in 0..found.len() {
            let partner = found[..index].iter().find(|other| grow_together(other, &found[index]));
            let next_group = found[..index].iter().map(|(leak, _)| leak.group + 1).max().unwrap_or(0);
            found[index].0.group = partner.map_or(next_group, |(leak, _)| leak.group);
        }
        Self {
            leaks: found.into_iter().map(|(leak, _)| leak).collect(),
            settled,
            closed_slabs_gained,
            repetition: repetition(&loops, last_gains),
        }
    }

    /// `None` for a site whose blocks only come and go.
    pub fn of(&self, site: &Site) -> Option<Verdict> {
        let leaks = self.leaks.iter().map(|leak| (&leak.site, leak.verdict));
        let mut all = leaks.chain(self.settled.iter().map(|settled| (&settled.site, settled.verdict)));
        all.find(|(other, _)| other.key() == site.key()).map(|(_, verdict)| verdict)
    }

    pub fn growing(&self) -> impl Iterator<Item = &Leak> {
        self.leaks.iter().filter(|leak| leak.verdict == Verdict::Growing)
    }
}

fn repetition(loops: &Loops, last_gains: Vec<(u64, Site, Bytes)>) -> Repetition {
    match last_gains.into_iter().max_by_key(|(tick, ..)| *tick) {
        Some((tick, ..)) if loops.has_repeated_since(tick as f64) => Repetition::Enough,
        _ if !loops.has_repeated_since(0.0) => Repetition::TooLittle,
        Some((tick, site, bytes)) if loops.has_repeated_until(tick as f64) => {
            Repetition::TooLittleSince(site, bytes)
        }
        Some(_) => Repetition::TooLittle,
        None => Repetition::Enough,
    }
}

/// In the same windows and for the same holder, and without one in a whole-number proportion. The sites
/// of one load or one pass are together whenever they grew.
fn grow_together(
    (first, its_windows): &(Leak, BTreeSet<usize>),
    (second, other_windows): &(Leak, BTreeSet<usize>),
) -> bool {
    let covers = |these: &BTreeSet<usize>, those: &BTreeSet<usize>| {
        let is_near = |window: &&usize| those.range(window.saturating_sub(1)..=**window + 1).next().is_some();
        these.iter().filter(is_near).count() as f64 >= TOGETHER_SHARE * these.len() as f64
    };
    let ratio = first.count.zip(second.count).map_or(1.0, |(a, b)| a.max(b) as f64 / a.min(b).max(1) as f64);
    let holder = |leak: &Leak| leak.held_by.as_ref().map(|holder| holder.site.key());
    let is_in_step = holder(first) == holder(second)
        && (holder(first).is_some() || (ratio / ratio.round() - 1.0).abs() < 1.0 - TOGETHER_SHARE)
        && covers(its_windows, other_windows)
        && covers(other_windows, its_windows);
    first.doubt == second.doubt && (is_in_step || first.doubt.is_some_and(Doubt::explains_growth))
}
