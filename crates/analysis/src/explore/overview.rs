//! The fullest moments of a run that has too many events to hold, from the file's stretches.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use vramtrace_format::{Archive, Fullest, Place, Reading, StretchHead};

use super::Period;

/// Twice as many as a timeline has columns.
const BUCKETS: u64 = 2048;
const MAX_READINGS: usize = 1024;
/// Where stretches have many holders each, there are fewer buckets.
const MAX_HOLDERS: usize = 2 << 20;

pub(super) struct Overview {
    pub period: Period,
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

        let mut overview = Self { period, buckets: BTreeMap::new(), readings: BTreeMap::new() };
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
}
