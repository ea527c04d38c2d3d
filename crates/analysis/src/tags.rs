//! Figures by tag.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use vramtrace_format::{
    Bytes, Holding, Place, PlaceSummary, Summary, Tag, TagId, TagSetId, TagSummary, Tags,
};

/// The blocks with one tag in one place. A block counts under each of its tags.
#[derive(Clone, Debug, PartialEq)]
pub struct TagReport {
    pub tag: Tag,
    pub live_bytes: Bytes,
    pub live_blocks: u64,
    /// The most that it ever held.
    pub peak_bytes: Bytes,
    /// Its share of the place's peak.
    pub at_peak_bytes: Bytes,
    pub allocated_bytes: Bytes,
    pub allocations: u64,
    /// Its share of what the growing sites gained.
    pub leaked_bytes: Bytes,
}

/// One tag's part of some blocks. Lists of them are sorted, largest first.
#[derive(Clone, Debug, PartialEq)]
pub struct TagShare {
    pub tag: Tag,
    pub holding: Holding,
}

/// Those that leak first, then the largest. `leaked` has the tags of each growing site's gains.
pub fn reports(tags: &Tags, place: &PlaceSummary, leaked: &[&TagShare]) -> Vec<TagReport> {
    let report = |figures: &TagSummary| {
        let tag = tags.get(figures.tag)?;
        let leaked = leaked.iter().filter(|share| share.tag == *tag);
        Some(TagReport {
            tag: tag.clone(),
            live_bytes: figures.live.bytes,
            live_blocks: figures.live.count,
            peak_bytes: figures.most,
            at_peak_bytes: figures.at_peak.bytes,
            allocated_bytes: figures.allocated.bytes,
            allocations: figures.allocated.count,
            leaked_bytes: leaked.map(|share| share.holding.bytes).sum(),
        })
    };
    let mut reports: Vec<_> = place.tags.iter().filter_map(report).collect();
    reports.sort_by_key(|report| Reverse((report.leaked_bytes, report.peak_bytes)));
    reports
}

pub fn shares(tags: &Tags, holdings: impl IntoIterator<Item = (TagId, Holding)>) -> Vec<TagShare> {
    let mut by_tag = BTreeMap::<TagId, Holding>::new();
    holdings.into_iter().for_each(|(tag, holding)| *by_tag.entry(tag).or_default() += holding);
    let share = |(tag, holding)| Some(TagShare { tag: tags.get(tag)?.clone(), holding });
    let mut shares: Vec<_> = by_tag.into_iter().filter_map(share).collect();
    shares.sort_by_key(|share| Reverse(share.holding.bytes));
    shares
}

pub fn shares_of_sets(tags: &Tags, holdings: impl IntoIterator<Item = (TagSetId, Holding)>) -> Vec<TagShare> {
    let members = |(set, holding)| tags.members(set).into_iter().flatten().map(move |tag| (*tag, holding));
    shares(tags, holdings.into_iter().flat_map(members))
}

/// The most that a sub-allocator's slabs took, if it has pointed any out.
pub fn slab_bytes(summary: &Summary, parents: &[Place], name: &str) -> Option<Bytes> {
    let slab = summary.tags.find(&Tag::new(Tag::SLAB, name))?;
    let places = summary.places.iter().filter(|place| parents.contains(&place.place));
    let figures = places.flat_map(|place| &place.tags).filter(|figures| figures.tag == slab);
    figures.map(|figures| figures.most).reduce(|sum, more| sum + more)
}
