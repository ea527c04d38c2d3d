//! Limits on the peak of a GPU, or of a tag.

use vramtrace_format::{Bytes, CallResult, Event, Holding, Item, Place, StackId, Tag};
use vramtrace_tally::Tally;
use vramtrace_text::words::{bytes, counted};

use super::{Check, Culprit, Gate, Outcome, Status};
use crate::findings::name;
use crate::replay::Listener;
use crate::site_index::SiteIndex;
use crate::{MemoryReport, Replay};

#[derive(Clone, Debug, PartialEq)]
pub struct PeakLimit {
    pub tag: Option<Tag>,
    pub bytes: Bytes,
}

impl Gate<'_> {
    /// `replay` feeds the recording again, which only a tag over its limit needs.
    pub fn peak(&self, limit: &PeakLimit, replay: impl Fn(&mut TagPeak)) -> Vec<Outcome> {
        let Some(tag) = &limit.tag else {
            let recorded = self.report.gpus().filter_map(|gpu| self.of_gpu(gpu, limit.bytes));
            return recorded.chain(self.peaks_in_logs(limit.bytes)).collect();
        };
        let places = self.report.gpus().chain(&self.report.sub_allocators);
        let outcomes: Vec<_> =
            places.filter_map(|memory| self.of_tag(memory, tag, limit.bytes, &replay)).collect();
        if outcomes.is_empty() {
            return vec![Outcome::new(
                Check::TagPeak,
                Status::Undecided,
                format!("No block on a GPU is known to have the tag {tag}."),
            )];
        }
        outcomes
    }

    fn of_gpu(&self, gpu: &MemoryReport, limit: Bytes) -> Option<Outcome> {
        let (held, needed) = (gpu.held.as_ref()?, gpu.needed_bytes()?);
        let refusal = gpu.fatal_shortage().filter(|_| needed > held.peak.bytes);
        let verb = if refusal.is_some() { "needed at least" } else { "peaked at" };
        let text =
            format!("The program {verb} {} on {}, {}.", exactly(needed), name(gpu), beside(needed, limit));
        let refused =
            refusal.map(|shortage| Culprit { site: shortage.site.clone(), bytes: Some(shortage.bytes) });
        let holders =
            refusal.map_or(&held.peak_sites, |shortage| &shortage.holders).iter().map(Culprit::holder);
        let lines = refused.into_iter().chain(holders).filter(|_| needed > limit);
        // A program may have asked again for less, or turned a request away.
        let refusals =
            gpu.allocation_failures.iter().filter(|failed| failed.error.0 == CallResult::OUT_OF_MEMORY);
        let doubts = refusals
            .filter(|failed| needed <= limit && needed + failed.largest_bytes.unwrap_or_default() > limit);
        let doubts: Vec<_> =
            doubts.map(|failed| Culprit { site: failed.site.clone(), bytes: failed.largest_bytes }).collect();
        let caveat = if doubts.is_empty() {
            ""
        } else {
            " But it was refused requests that might have taken it over."
        };
        let outcome =
            Outcome::new(Check::Peak, self.status(needed > limit, doubts.is_empty()), text + caveat);
        Some(outcome.on(gpu).naming(lines.chain(doubts)))
    }

    fn of_tag(
        &self,
        memory: &MemoryReport,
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
            watcher: Watcher { place: memory.place, tag: tag.clone(), peak, found: None },
        };
        if peak > limit {
            replay(&mut watch);
        }
        let caveat = match &watch.watcher.found {
            None if peak > limit => " The events of that moment are gone, so its lines are unknown.",
            None if is_short => " Some blocks lost their tags, so it may have been more.",
            _ => "",
        };
        let text = format!(
            "{tag} peaked at {} on {}, {}.{caveat}",
            exactly(peak),
            name(memory),
            beside(peak, limit)
        );
        let holders = SiteIndex::new(&self.recording.catalog, self.rules)
            .shares(watch.watcher.found.unwrap_or_default());
        let outcome = Outcome::new(Check::TagPeak, self.status(peak > limit, !is_short), text);
        Some(outcome.on(memory).naming(holders.iter().map(Culprit::holder)))
    }
}

pub(super) fn exactly(size: Bytes) -> String {
    format!("{} ({})", bytes(size), counted(size.0, "byte"))
}

pub(super) fn beside(figure: Bytes, limit: Bytes) -> String {
    match figure > limit {
        true => format!("{} over the limit of {}", bytes(figure - limit), exactly(limit)),
        false => format!("within the limit of {}", exactly(limit)),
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
    fn holders(&self, tally: &Tally) -> Option<Vec<(StackId, Holding)>> {
        let id = tally.tags().find(&self.tag)?;
        tally.find_place(self.place)?.tag(id).filter(|figures| figures.live.bytes >= self.peak)?;
        let has_tag = |set| tally.tags().members(set).is_some_and(|members| members.contains(&id));
        let blocks = tally.blocks().filter(|block| block.place == self.place && has_tag(block.tags));
        Some(blocks.map(|block| (block.stack, Holding::block(block.size))).collect())
    }
}

impl Listener for Watcher {
    fn applied(&mut self, event: &Event, tally: &Tally) {
        if matches!(event, Event::Allocation(_)) {
            self.restored(tally);
        }
    }

    fn restored(&mut self, tally: &Tally) {
        self.found = self.found.take().or_else(|| self.holders(tally));
    }
}
