//! Limits on the peak of a GPU, or of a tag.

use vramtrace_format::{Bytes, CallResult, Event, Holding, Item, Place, StackId, Tag};
use vramtrace_tally::{Change, Tally};

use super::{Check, Culprit, Gate, Outcome, PeakLimit, Reason, Status, TagCaveat};
use crate::replay::Listener;
use crate::{HeapReport, Replay};

impl Gate<'_> {
    pub(super) fn peak(&self, limit: &PeakLimit, replay: impl Fn(&mut TagPeak)) -> Vec<Outcome> {
        let Some(tag) = &limit.tag else {
            let recorded = self.report.gpus().filter_map(|gpu| self.of_gpu(gpu, limit.bytes));
            return recorded.chain(self.peaks_in_logs(limit.bytes)).collect();
        };
        let places = self.report.gpus().chain(&self.report.sub_allocators);
        let outcomes: Vec<_> =
            places.filter_map(|memory| self.of_tag(memory, tag, limit.bytes, &replay)).collect();
        if outcomes.is_empty() {
            return vec![Outcome::new(Check::TagPeak, Status::Undecided, Reason::NoSuchTag(tag.clone()))];
        }
        outcomes
    }

    fn of_gpu(&self, gpu: &HeapReport, limit: Bytes) -> Option<Outcome> {
        let (held, needed) = (gpu.held.as_ref()?, gpu.needed_bytes()?);
        let refusal = gpu.fatal_shortage().filter(|_| needed > held.peak.bytes);
        let refused =
            refusal.map(|shortage| Culprit { site: shortage.site.clone(), bytes: Some(shortage.bytes) });
        let leading = self.report.leading(gpu);
        let at_refusal = refusal.map(|shortage| &leading.fatal_shortage().unwrap_or(shortage).holders);
        let holders = at_refusal.unwrap_or(&leading.held.as_ref()?.peak_sites).iter().map(Culprit::holder);
        let lines = refused.into_iter().chain(holders).filter(|_| needed > limit);
        // A program may have asked again for less, or turned a request away.
        let refusals =
            gpu.allocation_failures.iter().filter(|failed| failed.error.0 == CallResult::OUT_OF_MEMORY);
        let doubts = refusals
            .filter(|failed| needed <= limit && needed + failed.largest_bytes.unwrap_or_default() > limit);
        let doubts: Vec<_> =
            doubts.map(|failed| Culprit { site: failed.site.clone(), bytes: failed.largest_bytes }).collect();
        let (heap, was_refused, may_be_more) = (gpu.heap.name.clone(), refusal.is_some(), !doubts.is_empty());
        let is_refusal_over = was_refused && needed > limit;
        let overlap = held
            .peak_bounds
            .filter(|bounds| (bounds.lower..bounds.upper).contains(&limit) && !is_refusal_over);
        let is_joined = self.recording.is_joined();
        let status = match overlap {
            Some(_) => Status::Undecided,
            None => self.status_of_peak(needed > limit, !may_be_more),
        };
        let reason = Reason::Peak { heap, needed, limit, was_refused, may_be_more, overlap, is_joined };
        let outcome = Outcome::new(Check::Peak, status, reason);
        Some(outcome.on(gpu).naming(lines.chain(doubts)))
    }

    fn of_tag(
        &self,
        memory: &HeapReport,
        tag: &Tag,
        limit: Bytes,
        replay: &impl Fn(&mut TagPeak),
    ) -> Option<Outcome> {
        let tags = &memory.held.as_ref()?.tags;
        let peak = tags.iter().find(|figures| figures.tag == *tag)?.peak_bytes;
        let is_short = tags.iter().any(|other| {
            other.tag.key == Tag::DROPPED || (other.tag.key == tag.key && other.tag.value == Tag::DROPPED)
        });
        let mut watch = TagPeak {
            replay: Replay::default(),
            watcher: Watcher { place: memory.place(), tag: tag.clone(), peak, found: None },
        };
        if peak > limit {
            replay(&mut watch);
        }
        let caveat = match &watch.watcher.found {
            None if peak > limit => Some(TagCaveat::EventsGone),
            None if is_short => Some(TagCaveat::TagsDropped),
            _ => None,
        };
        let reason =
            Reason::TagPeak { heap: memory.heap.name.clone(), tag: tag.clone(), peak, limit, caveat };
        let holders = self.sites().shares(watch.watcher.found.unwrap_or_default());
        let outcome = Outcome::new(Check::TagPeak, self.status_of_peak(peak > limit, !is_short), reason);
        Some(outcome.on(memory).naming(holders.iter().map(Culprit::holder)))
    }
}

/// Finds the blocks that had a tag at its own peak, which no summary keeps.
pub struct TagPeak {
    replay: Replay,
    watcher: Watcher,
}

impl TagPeak {
    pub fn feed(&mut self, item: Item) {
        if self.watcher.found.is_none() {
            self.replay.feed_with(item, &mut self.watcher);
        }
    }
}

struct Watcher {
    place: Place,
    tag: Tag,
    peak: Bytes,
    found: Option<Vec<(StackId, Holding)>>,
}

impl Watcher {
    fn look(&mut self, tally: &Tally) {
        self.found = self.found.take().or_else(|| self.holders(tally));
    }

    fn holders(&self, tally: &Tally) -> Option<Vec<(StackId, Holding)>> {
        let id = tally.tags().find(&self.tag)?;
        tally.find_place(self.place)?.tag(id).filter(|figures| figures.live.bytes >= self.peak)?;
        let has_tag = |set| tally.tags().members(set).is_some_and(|members| members.contains(&id));
        let blocks = tally.blocks().filter(|block| block.place == self.place && has_tag(block.tags));
        Some(blocks.map(|block| (block.stack, Holding::block(block.size))).collect())
    }
}

impl Listener for Watcher {
    fn applied(&mut self, _: &Event, change: &Change, tally: &Tally) {
        if matches!(change, Change::Began { .. }) {
            self.look(tally);
        }
    }

    fn restored(&mut self, _: &Tally, tally: &Tally) {
        self.look(tally);
    }
}
