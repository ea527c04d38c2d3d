//! Numbers the sites, and picks those that get a band and a colour of their own.

use std::cmp::Reverse;

use foldhash::HashMap;
use vramtrace_format::{Bytes, PlaceSummary, StackId};
use vramtrace_sites::SiteKey;

use crate::site_index::SiteIndex;
use crate::{Recording, Report, Site};

/// As many colours as can be told apart without seeing red or green.
pub const FEATURED: usize = 7;

/// It stays the same while a file is followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

#[derive(Clone)]
pub struct Sites {
    /// The first is for stacks that are not known.
    list: Vec<Site>,
    ids: HashMap<SiteKey, SiteId>,
    of_stacks: HashMap<StackId, SiteId>,
    featured: [Option<SiteId>; FEATURED],
}

impl Default for Sites {
    fn default() -> Self {
        let ids = [(Site::default().key(), SiteId(0))].into_iter().collect();
        Self { list: vec![Site::default()], ids, of_stacks: HashMap::default(), featured: [None; _] }
    }
}

impl Sites {
    pub fn get(&self, id: SiteId) -> &Site {
        self.list.get(id.0 as usize).unwrap_or(&self.list[0])
    }

    pub fn id(&self, site: &Site) -> Option<SiteId> {
        self.ids.get(&site.key()).copied()
    }

    pub fn of_stack(&self, stack: StackId) -> SiteId {
        self.of_stacks.get(&stack).copied().unwrap_or_default()
    }

    /// Which of the colours it has, if any.
    pub fn slot(&self, id: SiteId) -> Option<usize> {
        self.featured.iter().position(|featured| *featured == Some(id))
    }

    pub(super) fn update(&mut self, recording: &Recording, report: &Report, index: &SiteIndex<'_>) {
        self.of_stacks.clear();
        for stack in recording
            .summary
            .places
            .iter()
            .flat_map(|place| place.stacks.iter().map(|stack| stack.stack).chain(failing_stacks(place)))
        {
            let site = index.of(stack).0;
            let id = *self.ids.entry(site.key()).or_insert(SiteId(self.list.len() as u32));
            match self.list.get_mut(id.0 as usize) {
                Some(known) => *known = site,
                None => self.list.push(site),
            }
            self.of_stacks.insert(stack, id);
        }
        let wanted = self.most_telling(recording, report);
        // A site that is still among them keeps its colour.
        self.featured.iter_mut().for_each(|slot| _ = slot.take_if(|id| !wanted.contains(id)));
        for id in wanted {
            if let Some(free) =
                self.featured.iter().position(Option::is_none).filter(|_| self.slot(id).is_none())
            {
                self.featured[free] = Some(id);
            }
        }
    }

    /// The worst leaks, then each place's largest in turn.
    fn most_telling(&self, recording: &Recording, report: &Report) -> Vec<SiteId> {
        let leaks = report.own_heaps().flat_map(|memory| &memory.held).flat_map(|held| &held.verdicts.leaks);
        let places = recording
            .summary
            .places
            .iter()
            .filter(|place| report.own_heaps().any(|memory| memory.place() == place.place));
        let mut largest: Vec<_> =
            places.flat_map(|place| self.by_size(place).into_iter().enumerate()).collect();
        largest.sort_by_key(|(rank, _)| *rank);
        let mut wanted = Vec::new();
        for id in leaks
            .filter_map(|leak| self.id(&leak.site))
            .take(FEATURED / 2)
            .chain(largest.into_iter().map(|(_, id)| id))
        {
            if wanted.len() < FEATURED && !wanted.contains(&id) {
                wanted.push(id);
            }
        }
        wanted
    }

    fn by_size(&self, place: &PlaceSummary) -> Vec<SiteId> {
        let mut sizes = HashMap::<SiteId, Bytes>::default();
        place
            .stacks
            .iter()
            .for_each(|stack| *sizes.entry(self.of_stack(stack.stack)).or_default() += stack.most);
        let mut ranked: Vec<_> = sizes.into_iter().collect();
        ranked.sort_by_key(|(id, size)| (Reverse(*size), *id));
        ranked.into_iter().map(|(id, _)| id).collect()
    }
}

pub(super) fn failing_stacks(place: &PlaceSummary) -> impl Iterator<Item = StackId> {
    place.failed_allocations.iter().chain(&place.failed_frees).map(|failures| failures.first.stack)
}
