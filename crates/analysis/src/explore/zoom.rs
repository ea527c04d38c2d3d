//! Decodes the part of a large file that is in view, or has the selected moment.

use std::cmp::Reverse;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use vramtrace_format::{Archive, Bytes, Event, Nanos, Place};
use vramtrace_tally::{Change, Tally};

use super::indexer::{Index, Indexer};
use super::overview::{Overview, events_in, touching};
use super::{Exploration, Explorer, Focus, Period};
use crate::Replay;
use crate::replay::Listener;

/// Of the events that an explorer may hold, one part in this many is decoded for a view. As many again are for
/// panning, and the rest for the view before.
const VIEW_DIVISOR: u64 = 4;

impl Explorer {
    /// `current`, with as much detail of `period` as fits. `None` if it has that already.
    pub fn zoom(
        &self,
        current: &Exploration,
        archive: &mut dyn Archive,
        period: Period,
    ) -> io::Result<Option<Exploration>> {
        let limit = self.max_events / VIEW_DIVISOR;
        let margin = Nanos((period.to - period.from).0 / 2);
        let wider =
            Period { from: period.from - margin, to: (period.to + margin).min(current.recording.duration) };
        let has_enough_buckets = |overview: &Arc<Overview>| {
            overview.period.covers(period) && (overview.period.to - overview.period.from).0 / 6 <= margin.0
        };
        let mut next = current.clone();
        if current.overviews.is_empty() || current.index.serves(period) {
            return Ok(None);
        } else if events_in(archive.heads(), period) <= limit || touching(archive.heads(), period).len() <= 2
        {
            let decoded = if events_in(archive.heads(), wider) <= 2 * limit { wider } else { period };
            next.index = self.decode(archive, decoded)?;
        } else if current.overviews.iter().any(has_enough_buckets) {
            return Ok(None);
        } else {
            next.overviews.truncate(1);
            next.overviews.push(Arc::new(self.overview(archive, wider)?));
        }
        Ok(Some(next))
    }

    /// `current`, with the events of `focus`. `None` if it has them already.
    pub fn seek(
        &self,
        current: &Exploration,
        archive: &mut dyn Archive,
        place: Place,
        focus: Focus,
    ) -> io::Result<Option<Exploration>> {
        let period = current.period_of(place, focus);
        if current.overviews.is_empty()
            || current.index.serves(period)
            || current.index.has_peak_of == Some((place, period))
        {
            return Ok(None);
        }
        let Focus::Range(..) = focus else {
            return Ok(Some(Exploration { index: self.decode(archive, period)?, ..current.clone() }));
        };
        // The stretches at the two ends may have their highs outside the range.
        let heads = archive.heads();
        let part = |index: usize| {
            let head = &heads[index];
            (head.high(place), Period { from: head.from.max(period.from), to: head.end.time.min(period.to) })
        };
        let mut parts: Vec<_> =
            touching(heads, period).map(part).filter(|(_, part)| part.from <= part.to).collect();
        parts.sort_by_key(|(high, _)| Reverse(*high));
        let mut best: Option<((Bytes, Reverse<Nanos>), Index)> = None;
        for (high, part) in parts {
            if best.as_ref().is_some_and(|(found, _)| *found >= (high, Reverse(part.from))) {
                break;
            }
            let index = self.decode(archive, part)?;
            let track = index.tracks.get(&place);
            let level = track.map_or(Bytes(0), |track| {
                track.high(track.position_at(part.from)..track.position_at(part.to)).level
            });
            let rank = (level, Reverse(part.from));
            best = best.filter(|(found, _)| *found >= rank).or(Some((rank, index)));
        }
        let index = best.map_or_else(|| self.decode(archive, period), |(_, index)| Ok(index))?;
        Ok(Some(Exploration {
            index: Index { has_peak_of: Some((place, period)), ..index },
            ..current.clone()
        }))
    }

    pub(super) fn overview(&self, archive: &mut dyn Archive, period: Period) -> io::Result<Overview> {
        let mut overview = Overview::read(archive, period)?;
        for blurred in overview.blurred() {
            if events_in(archive.heads(), blurred) <= self.max_events / VIEW_DIVISOR {
                let from_before = Period { from: blurred.from - Nanos(1), ..blurred };
                for (place, track) in &self.decode(archive, from_before)?.tracks {
                    overview.sharpen(*place, blurred, track);
                }
            }
        }
        Ok(overview)
    }

    fn decode(&self, archive: &mut dyn Archive, period: Period) -> io::Result<Index> {
        let (mut replay, mut window) =
            (Replay::default(), Window { period, indexer: None, has_ended: false });
        archive.play_from(period.from, &mut |item| {
            replay.feed_with(item, &mut window);
            if window.has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let mut index = window.indexer.unwrap_or_else(|| Indexer::starting_from(replay.tally())).index;
        let is_at_end = !window.has_ended && replay.tally().events() >= self.replay.tally().events();
        index.exact_until = (!is_at_end).then_some(period.to.min(replay.tally().time()));
        index.asked = Some(period);
        if !is_at_end {
            let kept =
                self.replay.tally().blocks().map(|block| (block.device_address(), block.time)).collect();
            index.tracks.values_mut().for_each(|track| track.end_early(&kept));
        }
        Ok(index)
    }
}

struct Window {
    period: Period,
    indexer: Option<Indexer>,
    has_ended: bool,
}

impl Listener for Window {
    #[inline]
    fn before(&mut self, event: &Event, tally: &Tally) {
        let time = tally.time().max(event.time());
        if self.indexer.is_none() && time >= self.period.from {
            self.indexer = Some(Indexer::starting_from(tally));
        }
        self.has_ended |= time > self.period.to;
    }

    #[inline]
    fn applied(&mut self, event: &Event, change: &Change, tally: &Tally) {
        if !self.has_ended {
            self.indexer.applied(event, change, tally);
        }
    }

    fn restored(&mut self, stale: &Tally, tally: &Tally) {
        if !self.has_ended {
            self.indexer.restored(stale, tally);
        }
    }
}
