//! The evidence for a site that grows: its rate, its tags, who freed its blocks, and what NVML saw.

use std::collections::BTreeMap;
use std::ops::Range;

use vramtrace_format::{Bytes, Holding, Lifetime, Nanos, PlaceSummary, Reading, StackId, StackSummary, Tags};

use super::clock::total;
use super::judge::{Judge, Judgement};
use super::kept::UNKNOWN_TAGS;
use super::{Ages, Confirmation, FreeSite, Leak, by_steps};
use crate::site_index::SiteIndex;
use crate::{Entry, Ledger, Recording, TagShare, tags, trend};

/// NVML moves in steps of up to a pool's growth.
const NVML_RESOLUTION: f64 = (32 << 20) as f64;

pub struct Evidence<'a> {
    pub judge: &'a Judge<'a>,
    pub judgement: &'a Judgement,
    /// The one that says most first.
    pub stacks: &'a [&'a StackSummary],
    pub sites: &'a SiteIndex<'a>,
}

impl Evidence<'_> {
    pub fn leak(&self, recording: &Recording, place: &PlaceSummary, free_bytes: Option<Bytes>) -> Leak {
        let (duration, readings) = (recording.duration, &place.readings.series.kept);
        let Judgement { verdict, doubt, gains, survivors, blocks_gained, stopped_with_its_work, .. } =
            self.judgement;
        let windows = self.judge.clock.windows;
        let (first, last) = (gains[0].window, gains[gains.len() - 1].window);
        // A window can hold the loading, a long wait, and the first requests.
        let began = self.stacks.iter().map(|stack| stack.first_allocation).min().unwrap_or_default();
        let (from, to) = (windows[first].start.max(began), windows[last].end);
        // The last gain has no interval after it to be spread over.
        let seconds = (windows[last].start - from).as_seconds();
        let rate = (seconds > 0.0).then(|| total(&gains[..gains.len() - 1]).bytes.0 as f64 / seconds);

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
            gains
                .iter()
                .filter(|gain| span.contains(&windows[gain.window].end))
                .map(|gain| gain.blocks.bytes)
                .sum()
        });
        Leak {
            site,
            steps: path,
            verdict: *verdict,
            doubt: *doubt,
            stopped_with_its_work: *stopped_with_its_work,
            reread: self.judgement.reread,
            bytes: total(gains).bytes,
            count: *blocks_gained,
            bytes_per_second: rate,
            per_step: by_steps::per_step(self.stacks, total(gains).bytes, place, &recording.summary),
            tags: tags_of(survivors, &recording.summary.tags),
            seconds_until_full: rate
                .zip(free_bytes)
                .filter(|_| doubt.is_none() && !stopped_with_its_work && !self.judgement.had_stopped)
                .map(|(rate, free)| free.0 as f64 / rate),
            from_seconds: from.as_seconds(),
            to_seconds: to.as_seconds(),
            rises: gains.len(),
            windows: self.judge.clock.last_working.max(last) + 1 - first,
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
        FreeSite {
            is_pythons_shutdown: self.sites.attribution.is_pythons_shutdown(stack),
            site: self.sites.of(stack).0,
            dropped_type: self.sites.attribution.dropped_type(stack),
        }
    }
}

/// A tag that all the listed blocks have is taken to be on the youngest too.
fn tags_of(survivors: &[Lifetime], tags: &Tags) -> Vec<TagShare> {
    let (mut listed, mut all) = <(Holding, Holding)>::default();
    survivors.iter().for_each(|life| all += life.blocks);
    survivors.iter().filter(|life| life.tags != UNKNOWN_TAGS).for_each(|life| listed += life.blocks);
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
    let rise_of = |pick: fn(&Reading) -> Bytes| floor(late, pick) - floor(early, pick);
    let rise = rise_of(nvml_figure);
    let expected = gained_in(early[0].time..late[0].time).0 as f64;
    let is_enough = |bytes: Bytes| bytes.0 as f64 >= expected / 2.0;
    let had_room = early.iter().any(|reading| is_enough(Ledger::new(reading).at_least(Entry::PoolIdle)));
    let confirmation = if is_enough(rise) && rise.0 > 0 {
        Confirmation::Confirmed
    } else if expected < NVML_RESOLUTION {
        Confirmation::TooSmall
    } else if had_room && is_enough(rise_of(|reading| reading.backing.pools)) {
        Confirmation::InsidePool
    } else {
        Confirmation::NotConfirmed
    };
    (confirmation, Some(rise))
}

fn nvml_figure(reading: &Reading) -> Bytes {
    match reading.sample.card {
        // The process's share lacks its earlier memory, so it would rise as new blocks took the place of those.
        Some(card) if reading.sample.is_joined() && reading.earlier.is_none() => card.used,
        _ => reading.process.unwrap_or_default(),
    }
}
