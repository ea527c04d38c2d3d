//! Findings about sites that grow.

use vramtrace_format::Tag;

use crate::finding::{Fact, SiteGrowth};
use crate::{Held, Leak, Ledger, PerStep, TagShare};

/// A tag is common if one part in this many of the gain has it.
const COMMON_TAG_DIVISOR: u64 = 4;

/// One for each group of sites that grow together.
pub fn of_sites(held: &Held) -> impl Iterator<Item = Fact> {
    let leaks = &held.verdicts.leaks;
    let is_leader =
        |(index, leak): &(usize, &Leak)| leaks[..*index].iter().all(|earlier| earlier.group != leak.group);
    leaks.iter().enumerate().filter(is_leader).map(|(_, leader)| {
        let group: Vec<_> = leaks.iter().filter(|leak| leak.group == leader.group).collect();
        let bytes_per_second: f64 = group.iter().filter_map(|leak| leak.bytes_per_second).sum();
        let for_all = |first: &PerStep| {
            let all = group.iter().flat_map(|leak| &leak.per_step).filter(|each| each.step == first.step);
            PerStep { bytes: all.map(|each| each.bytes).sum(), ..first.clone() }
        };
        let is_common = |share: &&TagShare| {
            share.holding.bytes.0 >= leader.bytes.0 / COMMON_TAG_DIVISOR
                && ![Tag::OTHER, Tag::DROPPED].contains(&&*share.tag.value)
        };
        Fact::SiteGrowth(Box::new(SiteGrowth {
            leader: leader.clone(),
            common_tags: leader.tags.iter().filter(is_common).cloned().collect(),
            members: group.iter().map(|leak| (leak.site.clone(), leak.bytes)).collect(),
            bytes: group.iter().map(|leak| leak.bytes).sum(),
            bytes_per_second,
            per_step: leader.per_step.iter().map(for_all).collect(),
            seconds_until_full: leader
                .seconds_until_full
                .zip(leader.bytes_per_second)
                .map(|(alone, own_speed)| alone * own_speed / bytes_per_second),
            may_count_neighbours: held.end_ledger.as_ref().is_some_and(Ledger::may_count_neighbours),
        }))
    })
}
