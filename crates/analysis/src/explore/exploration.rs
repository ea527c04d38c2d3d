//! A recording as it stood at one time, and what can be asked of it.

use std::sync::LazyLock;

use vramtrace_estimate::Expectation;
use vramtrace_format::{Bytes, Level, Nanos, Place, PlaceSummary, Reading, StackSummary};

use super::indexer::Index;
use super::pages::Pages;
use super::track::Track;
use super::{Allocation, SiteId, Sites};
use crate::against::Against;
use crate::site_index::SiteIndex;
use crate::{HeapReport, Ledger, OwnershipRules, Recording, Report};

/// More than any screen can show.
const MAX_POINTS: usize = 4096;

pub struct Exploration {
    pub recording: Recording,
    pub report: Report,
    pub sites: Sites,
    pub(super) index: Index,
    pub(super) rules: OwnershipRules,
}

impl Exploration {
    /// `None` for a place that is no GPU, or whose peak is unknown.
    pub fn against(&self, place: Place, expectation: &Expectation) -> Option<Against> {
        Against::new(&self.recording, &self.report, &self.rules, self.memory(place)?, expectation)
    }

    pub fn memory(&self, place: Place) -> Option<&HeapReport> {
        self.report.heaps().find(|memory| memory.place() == place)
    }

    /// Before this time there is only the coarse history.
    pub fn exact_from(&self) -> Nanos {
        self.index.exact_from
    }

    /// The blocks that came or went in a span. `None` if that is over `limit` calls, or not known.
    pub fn lifetimes(&self, place: Place, from: Nanos, to: Nanos, limit: usize) -> Option<Vec<Allocation>> {
        let track = self.track(place);
        let positions = track.position_at(from.max(self.exact_from()))..track.position_at(to);
        if positions.len() > limit || to <= self.exact_from() {
            return None;
        }
        let mut blocks: Vec<_> = positions.map(|index| track.changes[index].block()).collect();
        blocks.sort_unstable();
        blocks.dedup();
        Some(blocks.into_iter().map(|block| track.allocation(block)).collect())
    }

    /// A block from an earlier exploration of the same run, which may have been freed since.
    pub fn refreshed(&self, place: Place, block: Allocation) -> Option<Allocation> {
        let track = self.track(place);
        let first = track.blocks.partition_point(|other| other.start < block.start);
        let same_time = (first..track.blocks.len())
            .map(|index| track.allocation(index))
            .take_while(|other| other.start == block.start);
        block.free.map(|_| block).or_else(|| same_time.filter(|other| other.address == block.address).last())
    }

    /// The time of the call before or after `time`.
    pub fn neighbouring_call(&self, place: Place, time: Nanos, is_forward: bool) -> Option<Nanos> {
        let track = self.track(place);
        let index = if is_forward {
            track.position_at(time)
        } else {
            track.position_at(time - Nanos(1)).checked_sub(1)?
        };
        (index < track.changes.len()).then(|| track.time_of(index))
    }

    /// A ledger for each reading in a span and the one on either side, or an even selection of them.
    pub fn ledgers(&self, place: Place, from: Nanos, to: Nanos) -> Vec<Ledger> {
        let (early, late) = (self.early_readings(place), &self.track(place).readings);
        let position = |time: Nanos| {
            early.partition_point(|reading| reading.time <= time)
                + late.partition_point(|reading| reading.time <= time)
        };
        let span = position(from).saturating_sub(1)..(position(to) + 1).min(early.len() + late.len());
        let reading = |index: usize| early.get(index).unwrap_or_else(|| &late[index - early.len()]);
        span.clone().step_by(span.len().div_ceil(MAX_POINTS).max(1)).map(reading).map(Ledger::new).collect()
    }

    /// When allocations failed in a span, or an even selection of that.
    pub fn failures(&self, place: Place, from: Nanos, to: Nanos) -> Vec<Nanos> {
        let firsts = self.summary(place).failed_allocations.iter().map(|failures| failures.first.time);
        let early = firsts.filter(|time| *time <= self.exact_from() && (from..=to).contains(time));
        early.chain(within(&self.track(place).failures, |time| *time, from, to).copied()).collect()
    }

    /// The marks in a span, or an even selection of them, in order.
    pub fn marks(&self, from: Nanos, to: Nanos) -> Vec<(Nanos, &str)> {
        let kept = self.recording.summary.marks.iter().flat_map(|marks| {
            marks.latest.iter().chain([&marks.first]).map(|state| (state.time, &*marks.name))
        });
        let mut marks: Vec<_> =
            kept.filter(|(time, _)| *time <= self.exact_from() && (from..=to).contains(time)).collect();
        marks.sort();
        marks.extend(
            within(&self.index.marks, |(time, _)| *time, from, to).map(|(time, name)| (*time, &**name)),
        );
        marks
    }

    /// The least that a site held in each window of the run, with the window's start.
    pub fn floor(&self, place: Place, site: SiteId) -> Vec<(Nanos, Bytes)> {
        let floors = self.floors(place, self.stacks_of(place, site).map(|stack| &*stack.levels));
        self.summary(place).windows.list.iter().map(|window| window.start).zip(floors).collect()
    }

    pub(super) fn floors<'a>(
        &self,
        place: Place,
        all_levels: impl Iterator<Item = &'a [Level]>,
    ) -> Vec<Bytes> {
        crate::leaks::lows(self.summary(place).windows.list.len(), all_levels)
            .into_iter()
            .map(|low| low.bytes)
            .collect()
    }

    pub(super) fn stacks_of(&self, place: Place, site: SiteId) -> impl Iterator<Item = &StackSummary> {
        self.summary(place).stacks.iter().filter(move |stack| self.sites.of_stack(stack.stack) == site)
    }

    fn early_readings(&self, place: Place) -> &[Reading] {
        let kept = &self.summary(place).readings.series.kept;
        &kept[..kept.partition_point(|reading| reading.time <= self.exact_from())]
    }

    pub(super) fn summary(&self, place: Place) -> &PlaceSummary {
        static NONE: LazyLock<PlaceSummary> = LazyLock::new(PlaceSummary::default);
        self.recording.place(place).unwrap_or(&NONE)
    }

    pub(super) fn track(&self, place: Place) -> &Track {
        static NONE: LazyLock<Track> = LazyLock::new(Track::default);
        self.index.tracks.get(&place).unwrap_or(&NONE)
    }

    pub(super) fn site_index(&self) -> SiteIndex<'_> {
        SiteIndex::new(&self.recording.catalog, &self.rules)
    }
}

fn within<T: Clone>(
    all: &Pages<T>,
    time: fn(&T) -> Nanos,
    from: Nanos,
    to: Nanos,
) -> impl Iterator<Item = &T> {
    let span = all.partition_point(|item| time(item) < from)..all.partition_point(|item| time(item) <= to);
    span.clone().step_by(span.len().div_ceil(MAX_POINTS).max(1)).map(|index| &all[index])
}
