//! A verdict for each site that holds memory, with the evidence for those that grow.

mod by_steps;
mod floor;
mod growth;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;
use vramtrace_format::{Bytes, Holding, Lifetime, Nanos, PlaceSummary, Reading, StackId, StackSummary, Tags};

pub use by_steps::PerStep;
pub(crate) use floor::lows;
pub use growth::Doubt;

use crate::site_index::SiteIndex;
use crate::{Recording, Site, StackLine, TagShare, tags, trend};
use floor::{Judge, Judgement};
use vramtrace_sites::SiteKey;

/// NVML moves in steps of up to a pool's growth.
const NVML_RESOLUTION: f64 = (32 << 20) as f64;
/// Sites grow together if this share of their steps fall within a window of each other's.
const TOGETHER_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Growing,
    Inconclusive,
    /// A cache that filled.
    Plateau,
    /// Weights, or a workspace.
    OneOff,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Growing => "growing",
            Self::Inconclusive => "inconclusive",
            Self::Plateau => "plateau",
            Self::OneOff => "one-off",
        }
    }
}

/// A site that grows, or may.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Leak {
    #[serde(flatten)]
    pub site: Site,
    pub steps: Vec<String>,
    pub verdict: Verdict,
    pub doubt: Option<Doubt>,
    /// What it gained between warm-up and shutdown.
    pub bytes: Bytes,
    /// `None` if its blocks are replaced by larger ones, and do not accumulate.
    pub count: Option<u64>,
    pub bytes_per_second: Option<f64>,
    pub per_step: Vec<PerStep>,
    /// The tags of the blocks that it gained.
    pub tags: Vec<TagShare>,
    pub seconds_until_full: Option<f64>,
    pub from_seconds: f64,
    pub to_seconds: f64,
    /// The floor rose in `rises` of the `windows` since it began to.
    pub rises: usize,
    pub windows: usize,
    /// Where its survivors were freed in the end.
    pub held_by: Option<FreeSite>,
    /// If they never were.
    pub never_freed: Option<Ages>,
    /// Where the blocks that did not survive were freed.
    pub siblings_freed_by: Option<FreeSite>,
    pub nvml: Confirmation,
    pub nvml_rise_bytes: Option<Bytes>,
    /// Sites that grow together have the same.
    pub group: usize,
    #[serde(skip)]
    pub stack: Vec<StackLine>,
}

/// A site that holds memory and has stopped growing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settled {
    #[serde(flatten)]
    pub site: Site,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub holding: Holding,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FreeSite {
    #[serde(flatten)]
    pub site: Site,
    /// The Rust value whose drop made the free.
    pub dropped_type: Option<String>,
}

/// At the end of the recording, to the nearest window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ages {
    pub oldest_seconds: f64,
    pub youngest_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirmation {
    Confirmed,
    /// It is filling memory that its pool had already reserved.
    InsidePool,
    TooSmall,
    NotConfirmed,
    /// There are too few readings.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts {
    /// Worst first.
    pub leaks: Vec<Leak>,
    /// Largest first.
    pub settled: Vec<Settled>,
}

impl Verdicts {
    /// `free_bytes` is the room that the run's peak left on the card.
    pub(crate) fn new(
        recording: &Recording,
        place: &PlaceSummary,
        sites: &SiteIndex<'_>,
        free_bytes: Option<Bytes>,
    ) -> Self {
        let judge = Judge::new(place, recording.duration, recording.busy_until());
        let until_shortage = judge.until_shortage();
        let free_bytes =
            free_bytes.filter(|_| until_shortage.is_none() && place.out_of_memory.unrecovered.is_none());
        let mut by_site = BTreeMap::<SiteKey, Vec<&StackSummary>>::new();
        place
            .stacks
            .iter()
            .for_each(|stack| by_site.entry(sites.of(stack.stack).0.key()).or_default().push(stack));

        let (mut found, mut settled) = (Vec::new(), Vec::new());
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
            stacks.sort_by_key(|stack| Reverse((stack.lifetimes.len(), stack.most)));
            if judgement.steps.is_empty() {
                let site = sites.of(stacks[0].stack).0;
                settled.push(Settled { site, verdict: judgement.verdict, holding: judgement.held });
            } else {
                let evidence = Evidence { judge, judgement: &judgement, stacks: &stacks, sites };
                let windows: BTreeSet<_> = judgement.steps.iter().map(|step| step.window).collect();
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
        Self { leaks: found.into_iter().map(|(leak, _)| leak).collect(), settled }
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

/// In the same windows, in a whole-number proportion, and for the same holder.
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
    (first.verdict, first.doubt, holder(first)) == (second.verdict, second.doubt, holder(second))
        && (ratio / ratio.round() - 1.0).abs() < 1.0 - TOGETHER_SHARE
        && covers(its_windows, other_windows)
        && covers(other_windows, its_windows)
}

struct Evidence<'a> {
    judge: &'a Judge<'a>,
    judgement: &'a Judgement,
    /// The one that says most first.
    stacks: &'a [&'a StackSummary],
    sites: &'a SiteIndex<'a>,
}

impl Evidence<'_> {
    fn leak(&self, recording: &Recording, place: &PlaceSummary, free_bytes: Option<Bytes>) -> Leak {
        let (duration, readings) = (recording.duration, &place.readings.series.kept);
        let Judgement { verdict, doubt, steps, survivors, blocks_gained, .. } = self.judgement;
        let windows = self.judge.clock.windows;
        let (first, last) = (steps[0].window, steps[steps.len() - 1].window);
        // A window can hold the loading, a long wait, and the first requests.
        let began = self.stacks.iter().map(|stack| stack.first_allocation).min().unwrap_or_default();
        let (from, to) = (windows[first].start.max(began), windows[last].end);
        // The last step has no interval after it to be spread over.
        let seconds = (windows[last].start - from).as_seconds();
        let rate = (seconds > 0.0).then(|| floor::gain(&steps[..steps.len() - 1]).bytes.0 as f64 / seconds);

        let mut by_free_stack = BTreeMap::<Option<StackId>, Bytes>::new();
        survivors.iter().for_each(|life| {
            // A block that went with its sub-allocator was not freed by anyone.
            let free = life.ended.map(|ending| ending.stack).filter(|stack| *stack != StackId::UNKNOWN);
            *by_free_stack.entry(free).or_default() += life.blocks.bytes
        });
        let final_free = by_free_stack.iter().max_by_key(|(_, bytes)| **bytes).map(|(stack, _)| *stack);
        let frees = self
            .stacks
            .iter()
            .flat_map(|stack| &stack.freed_by)
            .filter(|(stack, _)| final_free != Some(Some(*stack)) && *stack != StackId::UNKNOWN);
        let (site, path) = self.sites.of(self.stacks[0].stack);
        let (nvml, nvml_rise_bytes) = confirm(readings, from, to, |span| {
            steps
                .iter()
                .filter(|step| span.contains(&windows[step.window].end))
                .map(|step| step.gain.bytes)
                .sum()
        });
        Leak {
            site,
            steps: path,
            verdict: *verdict,
            doubt: *doubt,
            bytes: floor::gain(steps).bytes,
            count: *blocks_gained,
            bytes_per_second: rate,
            per_step: by_steps::per_step(self.stacks, floor::gain(steps).bytes, place, &recording.summary),
            tags: tags_of(survivors, &recording.summary.tags),
            seconds_until_full: rate
                .zip(free_bytes)
                .filter(|_| doubt.is_none())
                .map(|(rate, free)| free.0 as f64 / rate),
            from_seconds: from.as_seconds(),
            to_seconds: to.as_seconds(),
            rises: steps.len(),
            windows: self.judge.clock.shutdown_candidates().end().max(&last) + 1 - first,
            held_by: final_free.flatten().map(|stack| self.free_site(stack)),
            never_freed: (final_free == Some(None)).then(|| Ages {
                oldest_seconds: (duration - from).as_seconds(),
                youngest_seconds: (duration - to).as_seconds(),
            }),
            siblings_freed_by: frees.max_by_key(|(_, count)| *count).map(|(stack, _)| self.free_site(*stack)),
            nvml,
            nvml_rise_bytes,
            group: 0,
            stack: self.sites.attribution.stack_lines(self.stacks[0].stack),
        }
    }

    fn free_site(&self, stack: StackId) -> FreeSite {
        FreeSite { site: self.sites.of(stack).0, dropped_type: self.sites.attribution.dropped_type(stack) }
    }
}

/// A tag that all the listed blocks have is taken to be on the youngest too.
fn tags_of(survivors: &[Lifetime], tags: &Tags) -> Vec<TagShare> {
    let (mut listed, mut all) = <(Holding, Holding)>::default();
    survivors.iter().for_each(|life| all += life.blocks);
    survivors.iter().filter(|life| life.tags != floor::UNKNOWN_TAGS).for_each(|life| listed += life.blocks);
    let mut shares = tags::shares_of_sets(tags, survivors.iter().map(|life| (life.tags, life.blocks)));
    shares.iter_mut().filter(|share| share.holding == listed).for_each(|share| share.holding = all);
    shares
}

/// Compares floors, so that a reading that caught a spike is not taken for growth.
fn confirm(
    readings: &[Reading],
    from: Nanos,
    to: Nanos,
    gained_in: impl Fn(Range<Nanos>) -> Bytes,
) -> (Confirmation, Option<Bytes>) {
    let mut during: Vec<_> = readings
        .iter()
        .filter(|reading| reading.process.is_some() && (from..=to).contains(&reading.time))
        .collect();
    // An idle spell says nothing, however many readings it has.
    during.dedup_by_key(|reading| (reading.backing, reading.process));
    let Some((early, late)) = trend::outer_quarters(&during) else { return (Confirmation::Unknown, None) };
    let floor = |readings: &[&Reading], pick: fn(&Reading) -> Bytes| {
        readings.iter().map(|reading| pick(reading)).min().unwrap_or_default()
    };
    let process = |reading: &Reading| reading.process.unwrap_or_default();
    let idle = |reading: &Reading| reading.sample.pools_reserved.unwrap_or_default() - reading.backing.pools;
    let rise = floor(late, process) - floor(early, process);
    let expected = gained_in(early[0].time..late[0].time).0 as f64;
    let confirmation = if rise.0 as f64 >= expected / 2.0 && rise.0 > 0 {
        Confirmation::Confirmed
    } else if expected < NVML_RESOLUTION {
        Confirmation::TooSmall
    } else if early.iter().any(|reading| idle(reading).0 as f64 >= expected / 2.0) {
        Confirmation::InsidePool
    } else {
        Confirmation::NotConfirmed
    };
    (confirmation, Some(rise))
}
