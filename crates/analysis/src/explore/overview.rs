//! The fullest moments of a run that has too many events to hold, from the file's stretches.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use vramtrace_format::{Archive, Bytes, Fullest, Nanos, Place, Reading, StackId, StretchHead};

use super::Period;
use super::track::Track;

/// Twice as many as a timeline has columns.
const BUCKETS: u64 = 2048;
const MAX_READINGS: usize = 1024;
/// Where stretches have many holders each, there are fewer buckets.
const MAX_HOLDERS: usize = 2 << 20;
/// Where events are rare, a stretch spans many buckets, and a spike in it would look like a plateau. From this
/// many buckets on its events are decoded, for the few stretches that stand out most.
const WIDE_BUCKETS: u64 = 4;
const MAX_SHARPENED: usize = 16;

pub(super) struct Overview {
    pub period: Period,
    width: Nanos,
    /// In order.
    pub buckets: BTreeMap<Place, Vec<Bucket>>,
    pub readings: BTreeMap<Place, Vec<Reading>>,
}

/// Some stretches in a row, and the fullest moment of any of them.
pub(super) struct Bucket {
    pub period: Period,
    pub fullest: Fullest,
}

/// The positions of the stretches that have a part of `period`.
pub(super) fn touching(heads: &[StretchHead], period: Period) -> Range<usize> {
    let first = heads.partition_point(|head| head.end.time < period.from);
    first..(heads.partition_point(|head| head.end.time <= period.to) + 1).min(heads.len())
}

/// At most.
pub(super) fn events_in(heads: &[StretchHead], period: Period) -> u64 {
    let (range, before) =
        (touching(heads, period), |index: usize| heads[..index].last().map_or(0, |head| head.end.events.0));
    before(range.end) - before(range.start)
}

impl Overview {
    pub fn read(archive: &mut dyn Archive, period: Period) -> io::Result<Self> {
        let range = touching(archive.heads(), period);
        let last = range.clone().next_back().map(|last| archive.stretch(last)).transpose()?;
        let holders: usize =
            last.iter().flat_map(|last| &last.body.fullest).map(|heap| heap.stacks.len()).sum();
        let width = (period.to - period.from).0 / BUCKETS.min((MAX_HOLDERS / (holders + 1) + 1) as u64) + 1;

        let heads = archive.heads();
        let mut wanted = BTreeMap::<usize, Vec<(Place, Period)>>::new();
        let indices: Vec<_> = range.collect();
        let is_same_bucket = |a: &usize, b: &usize| {
            let (a, b) = (&heads[*a], &heads[*b]);
            a.end.time.0 / width == b.end.time.0 / width && b.from <= a.end.time
        };
        for group in indices.chunk_by(is_same_bucket) {
            let period = Period { from: heads[group[0]].from, to: heads[group[group.len() - 1]].end.time };
            let places: BTreeSet<_> =
                group.iter().flat_map(|index| &heads[*index].highs).map(|(place, _)| *place).collect();
            for place in places {
                let first_highest = group.iter().rev().max_by_key(|index| heads[**index].high(place));
                wanted.entry(*first_highest.unwrap_or(&group[0])).or_default().push((place, period));
            }
        }
        let was_read = |index: &&usize| {
            heads[..**index].last().is_none_or(|before| before.end.readings != heads[**index].end.readings)
        };
        let with_readings: Vec<_> = indices.iter().filter(was_read).collect();
        for index in with_readings.iter().step_by(with_readings.len() / MAX_READINGS + 1) {
            wanted.entry(**index).or_default();
        }

        let mut overview =
            Self { period, width: Nanos(width), buckets: BTreeMap::new(), readings: BTreeMap::new() };
        for (index, heaps) in wanted {
            let body = archive.stretch(index)?.body;
            body.readings
                .into_iter()
                .for_each(|(place, reading)| overview.readings.entry(place).or_default().push(reading));
            for fullest in body.fullest {
                if let Some((place, period)) = heaps.iter().find(|(place, _)| *place == fullest.place) {
                    overview.buckets.entry(*place).or_default().push(Bucket { period: *period, fullest });
                }
            }
        }
        Ok(overview)
    }

    /// The wide buckets that are fuller than a neighbour, by the area that they may wrongly add.
    pub fn blurred(&self) -> Vec<Period> {
        let total = |bucket: &Bucket| bucket.fullest.stacks.iter().map(|(_, held)| *held).sum::<Bytes>();
        let mut areas = BTreeMap::<(Nanos, Nanos), u128>::new();
        for buckets in self.buckets.values() {
            for (index, bucket) in buckets.iter().enumerate() {
                let Period { from, to } = bucket.period;
                if (to - from).0 / WIDE_BUCKETS >= self.width.0 {
                    let around = buckets[index.saturating_sub(1)..].iter().take(3).map(total).min();
                    let rise = total(bucket) - around.unwrap_or_default();
                    let area = areas.entry((from, to)).or_default();
                    *area = (*area).max(u128::from(rise.0) * u128::from((to - from).0));
                }
            }
        }
        let mut areas: Vec<_> = areas.into_iter().filter(|(_, area)| *area > 0).collect();
        areas.sort_by_key(|(_, area)| std::cmp::Reverse(*area));
        areas.into_iter().take(MAX_SHARPENED).map(|((from, to), _)| Period { from, to }).collect()
    }

    /// Splits the bucket of `period`, given the events of it.
    pub fn sharpen(&mut self, place: Place, period: Period, track: &Track) {
        let Some(buckets) = self.buckets.get_mut(&place) else { return };
        let Some(index) = buckets.iter().position(|bucket| bucket.period == period) else { return };
        let (mut held, mut applied) = (BTreeMap::<StackId, Bytes>::new(), 0);
        let part = |from: u64| {
            let part = Period { from: Nanos(from), to: (Nanos(from) + self.width).min(period.to) };
            let start = track.position_at(part.from);
            let position = track.high(start..track.position_at(part.to)).position;
            for change in
                (std::mem::replace(&mut applied, position)..position).map(|index| track.changes[index])
            {
                let block = &track.blocks[change.block()];
                let level = held.entry(track.origins[block.origin as usize].stack).or_default();
                *level = change.apply(*level, block.size);
            }
            let time = if position > start { track.time_of(position - 1) } else { part.from };
            let stacks = held.iter().map(|(stack, level)| (*stack, *level)).filter(|(_, level)| level.0 > 0);
            Bucket { period: part, fullest: Fullest { place, time, stacks: stacks.collect() } }
        };
        let parts: Vec<_> = (period.from.0..period.to.0).step_by(self.width.0 as usize).map(part).collect();
        buckets.splice(index..=index, parts);
    }
}
