//! Sets a site's gains beside the frees of blocks from before the recording. A cache that was full already gains
//! new blocks as steadily as a leak does.

use std::ops::Range;

use vramtrace_format::{EarlierFrees, Holding, Nanos, PlaceSummary};

use super::clock::{WindowGain, total};
use super::judge::{Judge, Judgement};
use super::{Doubt, Verdict};
use crate::{Recording, earlier};

/// So few are no cache's turnover, however large they are.
const FEW_FREES: u64 = 2;
/// The requests that were under way at the start end within one part in this many of the gains.
const START_DIVISOR: usize = 8;
/// Blocks are alike if their mean sizes are within this factor.
const ALIKE_FACTOR: f64 = 2.0;

pub struct Turnover<'a> {
    frees: Vec<&'a EarlierFrees>,
    judge: &'a Judge<'a>,
}

impl<'a> Turnover<'a> {
    pub fn new(recording: &'a Recording, place: &'a PlaceSummary, judge: &'a Judge<'a>) -> Self {
        Self { frees: earlier::candidates(recording, place).collect(), judge }
    }

    pub fn unless_replacing(&self, judgement: Judgement) -> Judgement {
        let gains = &judgement.gains;
        let may_be_leak =
            judgement.verdict == Verdict::Growing || judgement.doubt == Some(Doubt::LikeLoading);
        if may_be_leak && (self.makes_up_for(gains, 0.5) || self.has_made_room_for(gains)) {
            Judgement { verdict: Verdict::Inconclusive, doubt: Some(Doubt::ReplacesEarlier), ..judgement }
        } else {
            judgement
        }
    }

    /// Then the card fills more slowly than the site gains, until the earlier blocks run out.
    pub fn slows(&self, gains: &[WindowGain]) -> bool {
        self.makes_up_for(gains, 0.1)
    }

    /// Whether earlier blocks keep going at this `share` of the pace of the later half of the gains.
    fn makes_up_for(&self, gains: &[WindowGain], share: f64) -> bool {
        let later = without_last(&gains[gains.len() / 2..]);
        let (Some(period), Some(after_start)) =
            (self.period(later), self.period(&gains[gains.len() / START_DIVISOR..]))
        else {
            return false;
        };
        let gained = total(later);
        self.frees.iter().any(|frees| {
            let (gone, times) =
                (frees.during(period.clone()), frees.during(after_start.start..period.end).freed.count);
            let is_once = times <= FEW_FREES && gained.count > 8 * times;
            // A free of unknown size may be of any size, as when one call unmaps many pages.
            gone.unsized_blocks > 0
                || !is_once && gone.freed.bytes.0 as f64 >= (share * gained.bytes.0 as f64).max(1.0)
        })
    }

    /// Whether blocks like the site's own went early, and it has not yet filled their room. Some caches evict in batches.
    fn has_made_room_for(&self, gains: &[WindowGain]) -> bool {
        let Some(later) = self.period(&gains[gains.len() / 2..]) else { return false };
        let mean_size = |blocks: Holding| blocks.bytes.0 as f64 / blocks.count as f64;
        self.frees.iter().map(|frees| frees.before(later.start)).any(|gone| {
            let first_since =
                gains.partition_point(|gain| self.judge.clock.windows[gain.window].start < gone.time);
            let since = total(&gains[first_since..]);
            gone.freed.count > FEW_FREES
                && since.bytes <= gone.freed.bytes
                && (1.0 / ALIKE_FACTOR..=ALIKE_FACTOR).contains(&(mean_size(since) / mean_size(gone.freed)))
        })
    }

    fn period(&self, gains: &[WindowGain]) -> Option<Range<Nanos>> {
        let windows = self.judge.clock.windows;
        Some(windows[gains.first()?.window].start..windows[gains.last()?.window].end)
    }
}

/// The last gain's window may have the frees of a shutdown.
fn without_last(gains: &[WindowGain]) -> &[WindowGain] {
    match gains {
        [gains @ .., _] if !gains.is_empty() => gains,
        gains => gains,
    }
}
