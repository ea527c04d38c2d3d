//! Which of a group's lines make up what it has above its estimate.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use vramtrace_estimate::Component;
use vramtrace_format::{Bytes, Nanos};
use vramtrace_sites::SiteKey;

use super::partition::Group;
use super::{Line, Remark};
use crate::SiteShare;
use crate::site_index::SiteIndex;

/// Lines stand for the estimate if they leave no more of it than one part in this many of the excess.
const SLACK_DIVISOR: u64 = 10;
/// A multiple may be off by one part in this many, for padding.
const MULTIPLE_SLACK_DIVISOR: u64 = 200;

/// 2 or 4, if it holds that many times its estimate.
pub fn multiple(group: &Group<'_>) -> Option<u64> {
    let (estimate, actual) = (group.part?.bytes.0, group.bytes().0);
    [2, 4]
        .into_iter()
        .find(|factor| actual.abs_diff(estimate.saturating_mul(*factor)) <= estimate / MULTIPLE_SLACK_DIVISOR)
}

/// With a remark, if the figures suggest a cause.
pub fn lines(group: &Group<'_>, sites: &SiteIndex<'_>) -> (Vec<Line>, Option<Remark>) {
    let shares = sites.shares(group.shares.iter().map(|share| (share.stack.stack, share.holding)));
    let (estimate, actual) = (group.part.map_or(Bytes(0), |part| part.bytes), group.bytes());
    let (expected_blocks, blocks) = (group.part.and_then(|part| part.blocks), blocks_of(&shares));

    let mut began = BTreeMap::<SiteKey, Nanos>::new();
    for share in &group.shares {
        let first = began.entry(sites.of(share.stack.stack).0.key()).or_insert(Nanos(u64::MAX));
        *first = share.stack.first_allocation.min(*first);
    }
    let mut by_time: Vec<_> = shares.iter().collect();
    by_time.sort_by_key(|share| began.get(&share.site.key()));
    let mut by_size = by_time.clone();
    by_size.sort_by_key(|share| Reverse(share.holding.bytes));
    let extras = [by_time, by_size]
        .into_iter()
        .filter_map(|order| extra_lines(order, estimate, actual))
        .min_by_key(Vec::len);
    // Keys in a type twice as wide take the whole estimate, and the values would pass for the excess.
    let are_whole_copies = |extras: &Vec<&SiteShare>| match expected_blocks {
        Some(expected) => blocks - blocks_of(extras.iter().copied()) > expected / 2,
        None => group.component != Some(Component::Kv),
    };
    let factor = multiple(group);
    if let Some(extras) = extras.filter(|extras| factor.is_none() || are_whole_copies(extras)) {
        let mut slack = extras.iter().map(|share| share.holding.bytes).sum::<Bytes>() - (actual - estimate);
        return (
            extras
                .iter()
                .map(|share| Line::new(share, Some(share.holding.bytes - std::mem::take(&mut slack))))
                .collect(),
            None,
        );
    }

    let in_proportion = |share: &SiteShare| {
        Bytes(
            (u128::from(share.holding.bytes.0) * u128::from((actual - estimate).0) / u128::from(actual.0))
                as u64,
        )
    };
    let is_known = factor.is_some() || shares.len() == 1;
    let more_blocks = expected_blocks.filter(|expected| blocks > *expected);
    let remark = match (factor, more_blocks) {
        _ if !is_known => Some(Remark::SpreadOverLines),
        (_, Some(expected)) => Some(Remark::MoreBlocks { found: blocks, expected }),
        (Some(factor), None) => Some(Remark::Multiple(factor)),
        (None, None) => None,
    };
    (shares.iter().map(|share| Line::new(share, is_known.then(|| in_proportion(share)))).collect(), remark)
}

/// The lines that are left, largest first, if those that fit the estimate in this order all but fill it.
fn extra_lines(order: Vec<&SiteShare>, estimate: Bytes, actual: Bytes) -> Option<Vec<&SiteShare>> {
    let (mut room, mut extras) = (estimate, Vec::new());
    for share in order {
        if share.holding.bytes <= room { room -= share.holding.bytes } else { extras.push(share) }
    }
    extras.sort_by_key(|share| Reverse(share.holding.bytes));
    (room.0 <= estimate.min(actual - estimate).0 / SLACK_DIVISOR).then_some(extras)
}

fn blocks_of<'a>(shares: impl IntoIterator<Item = &'a SiteShare>) -> u64 {
    shares.into_iter().map(|share| share.holding.count).fold(0, u64::saturating_add)
}
