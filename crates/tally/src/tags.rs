//! The figures of each tag in one place, and the run's list of tags.

use foldhash::HashMap;
use vramtrace_format::{Holding, Tag, TagEstimate, TagId, TagSetId, TagSummary, Tags};

use crate::levels;

const MAX_ESTIMATES: usize = 64;

pub fn expect(known: &mut Vec<TagEstimate>, estimate: &TagEstimate) {
    match known.iter().position(|earlier| earlier.tag == estimate.tag) {
        Some(index) => known[index].bytes = estimate.bytes,
        None if known.len() < MAX_ESTIMATES => known.push(estimate.clone()),
        None => {}
    }
}

pub fn define_set(known: &mut Tags, id: TagSetId, tags: &[Tag]) {
    let Err(position) = known.sets.binary_search_by_key(&id, |(id, _)| *id) else { return };
    let mut members: Vec<_> = tags
        .iter()
        .map(|tag| {
            known.find(tag).unwrap_or_else(|| {
                known.list.push(tag.clone());
                TagId(known.list.len() as u32 - 1)
            })
        })
        .collect();
    members.sort();
    members.dedup();
    known.sets.insert(position, (id, members));
}

/// Each with the number of the peak that its `at_peak` is of, as for a stack.
pub struct TagTally(HashMap<TagId, (TagSummary, u64)>);

impl TagTally {
    pub fn restore(list: Vec<TagSummary>) -> Self {
        Self(list.into_iter().map(|figures| (figures.tag, (figures, 0))).collect())
    }

    #[inline(never)]
    pub fn allocate(&mut self, tag: TagId, block: Holding, window: u8, peak_number: u64) {
        let figures = self.touch(tag, peak_number);
        figures.allocated += block;
        levels::change(&mut figures.levels, &mut figures.live, figures.allocated, window, |live| {
            *live += block
        });
        figures.most = figures.most.max(figures.live.bytes);
    }

    #[inline(never)]
    pub fn free(&mut self, tag: TagId, block: Holding, window: u8, peak_number: u64) {
        let figures = self.touch(tag, peak_number);
        levels::change(&mut figures.levels, &mut figures.live, figures.allocated, window, |live| {
            *live -= block
        });
    }

    pub fn halve_windows(&mut self) {
        self.0.values_mut().for_each(|(figures, _)| levels::halve_windows(&mut figures.levels));
    }

    /// Its `at_peak` may be out of date.
    pub fn get(&self, tag: TagId) -> Option<&TagSummary> {
        self.0.get(&tag).map(|(figures, _)| figures)
    }

    pub fn holders(&self) -> impl Iterator<Item = (TagId, Holding)> {
        self.0.iter().map(|(tag, (figures, _))| (*tag, figures.live))
    }

    pub fn entries(&self) -> usize {
        self.0.values().map(|(figures, _)| 1 + figures.levels.len()).sum()
    }

    pub fn summary(&self, peak_number: u64) -> Vec<TagSummary> {
        let summarise = |(figures, seen): &(TagSummary, u64)| TagSummary {
            at_peak: if *seen == peak_number { figures.at_peak } else { figures.live },
            ..figures.clone()
        };
        let mut list: Vec<_> = self.0.values().map(summarise).collect();
        list.sort_by_key(|figures| figures.tag);
        list
    }

    fn touch(&mut self, tag: TagId, peak_number: u64) -> &mut TagSummary {
        let new = || (TagSummary { tag, ..TagSummary::default() }, peak_number);
        let (figures, seen) = self.0.entry(tag).or_insert_with(new);
        if std::mem::replace(seen, peak_number) != peak_number {
            figures.at_peak = figures.live;
        }
        figures
    }
}
