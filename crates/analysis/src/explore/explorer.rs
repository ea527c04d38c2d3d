//! Takes a file's items, and builds the index as it goes.

use vramtrace_format::{Item, Nanos};

use super::indexer::Indexer;
use super::{Exploration, Sites};
use crate::replay::Extent;
use crate::site_index::SiteIndex;
use crate::{Catalog, NothingIntact, OwnershipRules, Replay, Report};

pub struct Explorer {
    rules: OwnershipRules,
    replay: Replay,
    indexer: Indexer,
    sites: Sites,
    offset: Option<Nanos>,
}

impl Explorer {
    pub fn new(rules: OwnershipRules) -> Self {
        Self {
            rules,
            replay: Replay::with_moments([]),
            indexer: Indexer::default(),
            sites: Sites::default(),
            offset: None,
        }
    }

    /// Begins at the start of a file again. Sites keep their IDs and colours.
    pub fn restart(&mut self) {
        (self.replay, self.indexer) = (Replay::with_moments([]), Indexer::default());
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

    pub fn exploration(&mut self) -> Result<Exploration, NothingIntact> {
        let mut recording = self.replay.recording()?;
        recording.align(self.offset);
        let report = Report::new(&recording, &self.rules);
        self.sites.update(&recording, &report, &SiteIndex::new(&recording.catalog, &self.rules));
        Ok(Exploration {
            report,
            sites: self.sites.clone(),
            index: self.indexer.index.clone(),
            rules: self.rules.clone(),
            recording,
        })
    }
}
