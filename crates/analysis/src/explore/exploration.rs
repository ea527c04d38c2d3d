//! A recording as it stood at one time, and what can be asked of it.

use std::sync::{Arc, LazyLock};

use vramtrace_estimate::Expectation;
use vramtrace_format::{Bytes, Level, Nanos, Place, PlaceSummary, Reading, StackSummary};

use super::indexer::Index;
use super::overview::Overview;
use super::pages::Pages;
use super::track::Track;
use super::{Allocation, Period, SiteId, Sites};
use crate::against::Against;
use crate::site_index::SiteIndex;
use crate::{HeapReport, Ledger, OwnershipRules, Recording, Report};

/// More than any screen can show.
const MAX_POINTS: usize = 4096;

#[derive(Clone)]
pub struct Exploration {
    pub recording: Arc<Recording>,
    pub report: Arc<Report>,
    pub sites: Arc<Sites>,
    pub(super) index: Index,
    /// For a file that is too large to hold: that of the whole run, and perhaps a finer one of a part.
    pub(super) overviews: Vec<Arc<Overview>>,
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

    /// The part of the run whose events it has. It may be empty.
    pub fn exact(&self) -> Period {
        self.index.exact()
    }

    /// Whether the file has too many events to hold them all.
    pub fn is_large(&self) -> bool {
        !self.overviews.is_empty()
    }

    /// Before this time there is only the coarse history.
    pub fn coarse_until(&self) -> Nanos {
        if self.is_large() { self.recording.detail_from.unwrap_or_default() } else { self.index.exact_from }
    }

    /// The blocks that came or went in a span. `None` if that is over `limit` calls, or not known.
    pub fn lifetimes(&self, place: Place, from: Nanos, to: Nanos, limit: usize) -> Option<Vec<Allocation>> {
        let track = self.track(place);
        let (exact, positions) =
            (self.exact(), track.position_at(from.max(self.exact().from))..track.position_at(to));
        let is_decoded =
            !self.is_large() || self.index.serves(Period { from, to: to.min(self.recording.duration) });
        if positions.len() > limit || to <= exact.from || !is_decoded {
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
        let found = block
            .free
            .map(|_| block)
            .or_else(|| same_time.filter(|other| other.address == block.address).last());
        // The view of a large file may have moved away from it.
        found.or(self.is_large().then_some(block))
    }

    /// The time of the call before or after `time`.
    pub fn neighbouring_call(&self, place: Place, time: Nanos, is_forward: bool) -> Option<Nanos> {
        let track = self.track(place);
        let index = if is_forward {
            track.position_at(time)
        } else {
            track.position_at(time - Nanos(1)).checked_sub(1)?
        };
        (index < track.changes.len())
            .then(|| track.time_of(index))
            .filter(|_| !self.is_large() || self.exact().contains(time))
    }

    /// A ledger for each reading in a span and the one on either side, or an even selection of them.
    pub fn ledgers(&self, place: Place, from: Nanos, to: Nanos) -> Vec<Ledger> {
        let (early, none) = (self.early_readings(place), Pages::default());
        // A part of a large file is replayed without the figures that go into a reading.
        let late = if self.is_large() { &none } else { &self.track(place).readings };
        let position = |time: Nanos| {
            early.partition_point(|reading| reading.time <= time)
                + late.partition_point(|reading| reading.time <= time)
        };
        let span = position(from).saturating_sub(1)..(position(to) + 1).min(early.len() + late.len());
        let reading = |index: usize| early.get(index).copied().unwrap_or_else(|| &late[index - early.len()]);
        span.clone().step_by(span.len().div_ceil(MAX_POINTS).max(1)).map(reading).map(Ledger::new).collect()
    }

    /// When allocations failed in a span, or an even selection of that.
    pub fn failures(&self, place: Place, from: Nanos, to: Nanos) -> Vec<Nanos> {
        let firsts = self.summary(place).failed_allocations.iter().map(|failures| failures.first.time);
        let early = firsts.filter(|time| !self.has_event_at(*time) && (from..=to).contains(time));
        early.chain(within(&self.track(place).failures, |time| *time, from, to).copied()).collect()
    }

    /// The marks in a span, or an even selection of them, in order.
    pub fn marks(&self, from: Nanos, to: Nanos) -> Vec<(Nanos, &str)> {
        let kept = self.recording.summary.marks.iter().flat_map(|marks| {
            marks.latest.iter().chain([&marks.first]).map(|state| (state.time, &*marks.name))
        });
        let mut marks: Vec<_> =
            kept.filter(|(time, _)| !self.has_event_at(*time) && (from..=to).contains(time)).collect();
        marks.extend(
            within(&self.index.marks, |(time, _)| *time, from, to).map(|(time, name)| (*time, &**name)),
        );
        marks.sort_by_key(|(time, _)| *time);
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

    /// Those that are not in the track, in order.
    fn early_readings(&self, place: Place) -> Vec<&Reading> {
        let kept = self.summary(place).readings.series.kept.iter();
        let in_overviews =
            self.overviews.iter().filter_map(|overview| overview.readings.get(&place)).flatten();
        let mut all: Vec<_> = kept
            .filter(|reading| self.is_large() || reading.time <= self.exact().from)
            .chain(in_overviews)
            .collect();
        all.sort_by_key(|reading| reading.time);
        all.dedup_by_key(|reading| reading.time);
        all
    }

    /// Whether an event of that time would be in the index.
    fn has_event_at(&self, time: Nanos) -> bool {
        self.exact().from < time && time <= self.exact().to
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
