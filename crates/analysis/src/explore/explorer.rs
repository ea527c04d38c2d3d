//! Takes a file's items, and builds the index as it goes.

use std::sync::Arc;

use vramtrace_format::{Archive, Checkpoint, EventIndex, Item, Nanos, Player, Progress, Stretch};

use super::indexer::{Index, Indexer};
use super::{Exploration, Period, Sites};
use crate::replay::Extent;
use crate::site_index::SiteIndex;
use crate::{Catalog, NothingIntact, OwnershipRules, Replay, Report};

/// They take about 25 bytes each.
const MAX_EVENTS: u64 = 8 << 20;

pub struct Explorer {
    rules: OwnershipRules,
    pub(super) replay: Replay,
    pub(super) max_events: u64,
    /// `None` once the file has too many events to hold.
    indexer: Option<Indexer>,
    sites: Sites,
    offset: Option<Nanos>,
}

impl Explorer {
    pub fn new(rules: OwnershipRules) -> Self {
        Self::holding(MAX_EVENTS, rules)
    }

    /// Of a file with more events, it holds only those in view, provided that it can seek in the file.
    pub fn holding(max_events: u64, rules: OwnershipRules) -> Self {
        let (replay, indexer) = (Replay::with_moments([]), Some(Indexer::default()));
        Self { rules, replay, max_events, indexer, sites: Sites::default(), offset: None }
    }

    /// Begins at the start of a file again. Sites keep their IDs and colours.
    pub fn restart(&mut self) {
        (self.replay, self.indexer) = (Replay::with_moments([]), Some(Indexer::default()));
    }

    pub fn feed(&mut self, item: Item) {
        self.replay.feed_with(item, &mut self.indexer);
    }

    pub fn catalog_mut(&mut self) -> &mut Catalog {
        self.replay.catalog_mut()
    }

    pub fn extent(&self) -> Option<Extent> {
        self.replay.recording().ok()?.extent()
    }

    /// Puts its times on the clock of a job that began `offset` before it.
    pub fn align(&mut self, offset: Option<Nanos>) {
        self.offset = offset;
    }

    /// For a large file it has the figures, and no timeline until [`survey`](Self::survey) has given it one.
    pub fn exploration(&mut self) -> Result<Exploration, NothingIntact> {
        let mut recording = self.replay.recording()?;
        recording.align(self.offset);
        let report = Report::new(&recording, &self.rules);
        self.sites.update(&recording, &report, &SiteIndex::new(&recording.catalog, &self.rules));
        Ok(Exploration {
            report: Arc::new(report),
            sites: Arc::new(self.sites.clone()),
            index: self.indexer.as_ref().map_or_else(Index::of_nothing, |indexer| indexer.index.clone()),
            overviews: Vec::new(),
            rules: self.rules.clone(),
            recording: Arc::new(recording),
        })
    }

    /// Reads the timeline of the whole run, if the file is too large to hold.
    pub fn survey(&self, exploration: &mut Exploration, archive: &mut dyn Archive) -> std::io::Result<()> {
        if self.indexer.is_none() {
            let whole = Period { from: Nanos(0), to: exploration.recording.duration };
            exploration.overviews = vec![Arc::new(self.overview(archive, whole)?)];
        }
        Ok(())
    }
}

impl Player for Explorer {
    fn feed(&mut self, item: Item) {
        Self::feed(self, item);
    }

    fn position(&self) -> EventIndex {
        self.replay.position()
    }

    fn may_skip(&self, from: &Progress, to: &Progress, total: EventIndex) -> bool {
        total.0 > self.max_events && self.replay.may_skip(from, to, total)
    }

    fn skip_to(&mut self, checkpoint: Checkpoint) -> bool {
        self.indexer = None;
        self.replay.skip_to(checkpoint)
    }

    /// Only a file that can be read again is asked for this, so here the index can go.
    fn take_stretch(&mut self, is_forced: bool) -> Option<Stretch> {
        let (held, limit) = (self.indexer.as_ref().map_or(0, Indexer::change_count), self.max_events);
        // Savings name their blocks by their places in the whole index.
        self.indexer.take_if(|_| held > limit && !self.replay.has_log_of_uses());
        self.replay.take_stretch(is_forced)
    }
}
