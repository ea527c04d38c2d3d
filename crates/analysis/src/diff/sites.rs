//! Compares two sets of holders by site, also across a rebuild that moved their lines.

use std::cmp::Reverse;

use vramtrace_format::{Bytes, Holding, Tag};

use crate::{HeapReport, Site, SiteShare, TagShare};
use vramtrace_sites::file_name;

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub before_bytes: Bytes,
    pub after_bytes: Bytes,
    pub change_bytes: i64,
    /// The sites that differ, largest change first. Their changes sum to `change_bytes`.
    pub sites: Vec<SiteChange>,
    /// The tags that differ, largest change first.
    pub tags: Vec<TagChange>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TagChange {
    pub tag: Tag,
    pub before: Holding,
    pub after: Holding,
    pub change_bytes: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SiteChange {
    /// As it is afterwards, if it is still there.
    pub site: Site,
    /// Its line before, if that was another.
    pub moved_from_line: Option<u32>,
    pub before: Holding,
    pub after: Holding,
    pub change_bytes: i64,
}

/// One side of a comparison.
#[derive(Clone, Copy, Default)]
pub struct Side<'a> {
    pub holders: &'a [SiteShare],
    pub tags: &'a [TagShare],
    /// Every site that allocated, held or not. Matching on these keeps a site that holds nothing
    /// on one side from being taken for its neighbour.
    pub all_sites: &'a [SiteShare],
}

impl<'a> Side<'a> {
    /// `None` if the holders are unknown.
    pub fn at_peak(memory: &'a HeapReport) -> Option<Self> {
        let held = memory.held.as_ref()?;
        Some(Self { holders: &held.peak_sites, tags: &held.peak_tags, all_sites: &memory.allocating_sites })
    }
}

/// Ways to recognise a site, the surest first. Sites that agree in one are paired in line order,
/// if there are as many on both sides.
const LIKENESSES: [fn(&Site) -> Option<Likeness<'_>>; 5] = [
    |site| Some((file(site), site.function.as_deref(), None, Some(site.source_text.as_deref()?))),
    |site| Some((file(site), None, site.line, Some(site.source_text.as_deref()?))),
    |site| Some((None, None, None, Some(site.source_text.as_deref()?))),
    |site| {
        Some((
            file(site),
            site.function.as_deref(),
            None,
            site.address.as_deref().filter(|_| site.function.is_none()),
        ))
    },
    |site| Some((file(site), site.function.as_deref(), site.line, site.address.as_deref())),
];

/// A file's name, a function, a line, and a text.
type Likeness<'a> = (Option<&'a str>, Option<&'a str>, Option<u32>, Option<&'a str>);

fn file(site: &Site) -> Option<&str> {
    site.file.as_deref().map(file_name)
}

impl Comparison {
    /// For logs, which have no sites.
    pub fn of_totals(before_bytes: Bytes, after_bytes: Bytes) -> Self {
        let change_bytes = after_bytes.0.wrapping_sub(before_bytes.0).cast_signed();
        Self { before_bytes, after_bytes, change_bytes, sites: Vec::new(), tags: Vec::new() }
    }

    pub fn new(before: Side<'_>, after: Side<'_>) -> Self {
        let held = |side: Side<'_>, site: Option<&Site>| {
            let share =
                site.and_then(|site| side.holders.iter().find(|share| share.site.key() == site.key()));
            share.map_or(Holding::default(), |share| share.holding)
        };
        let change = |(old, new): (Option<&Site>, Option<&Site>)| {
            let (before, after) = (held(before, old), held(after, new));
            (before != after).then_some(SiteChange {
                site: new.or(old)?.clone(),
                moved_from_line: old
                    .zip(new)
                    .and_then(|(old, new)| old.line.filter(|_| old.line != new.line)),
                before,
                after,
                change_bytes: difference(before.bytes, after.bytes),
            })
        };
        let mut sites: Vec<_> =
            pair(before.all_sites, after.all_sites).into_iter().filter_map(change).collect();
        sites.sort_by_key(|change| Reverse(change.change_bytes.unsigned_abs()));
        let [before_bytes, after_bytes] =
            [before, after].map(|side| side.holders.iter().map(|share| share.holding.bytes).sum());
        Self {
            before_bytes,
            after_bytes,
            change_bytes: difference(before_bytes, after_bytes),
            sites,
            tags: tag_changes(before.tags, after.tags),
        }
    }
}

fn tag_changes(before: &[TagShare], after: &[TagShare]) -> Vec<TagChange> {
    let mut by_tag = std::collections::BTreeMap::<&Tag, [Holding; 2]>::new();
    for (side, shares) in [before, after].into_iter().enumerate() {
        shares.iter().for_each(|share| by_tag.entry(&share.tag).or_default()[side] = share.holding);
    }
    let change = |(tag, [before, after]): (&Tag, [Holding; 2])| {
        (before != after).then(|| TagChange {
            tag: tag.clone(),
            before,
            after,
            change_bytes: difference(before.bytes, after.bytes),
        })
    };
    let mut changes: Vec<_> = by_tag.into_iter().filter_map(change).collect();
    changes.sort_by_key(|change| Reverse(change.change_bytes.unsigned_abs()));
    changes
}

pub(crate) fn difference(before: Bytes, after: Bytes) -> i64 {
    (i128::from(after.0) - i128::from(before.0)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn pair<'a>(before: &'a [SiteShare], after: &'a [SiteShare]) -> Vec<(Option<&'a Site>, Option<&'a Site>)> {
    let mut unpaired =
        [before, after].map(|shares| shares.iter().map(|share| &share.site).collect::<Vec<_>>());
    unpaired.iter_mut().for_each(|sites| sites.sort_by_key(|site| site.key()));
    let mut pairs = Vec::new();
    for likeness in LIKENESSES {
        let mut groups = std::collections::BTreeMap::<_, [Vec<&Site>; 2]>::new();
        for (side, sites) in unpaired.iter_mut().enumerate() {
            std::mem::take(sites)
                .into_iter()
                .for_each(|site| groups.entry(likeness(site)).or_default()[side].push(site));
        }
        for (key, [old, new]) in groups {
            if key.is_some() && old.len() == new.len() {
                pairs.extend(old.into_iter().map(Some).zip(new.into_iter().map(Some)));
            } else {
                unpaired[0].extend(old);
                unpaired[1].extend(new);
            }
        }
        unpaired.iter_mut().for_each(|sites| sites.sort_by_key(|site| site.key()));
    }
    let [gone, new] = unpaired;
    pairs.extend(
        gone.into_iter().map(|site| (Some(site), None)).chain(new.into_iter().map(|site| (None, Some(site)))),
    );
    pairs
}
