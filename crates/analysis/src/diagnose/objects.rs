//! Findings about driver objects that pile up.

use vramtrace_format::{Holding, ObjectKind};

use crate::finding::Fact;
use crate::site_index::SiteIndex;
use crate::{Doubt, Leak, ObjectReport, Recording};

/// As many gains as prove any other leak.
const MIN_SURPLUS_COPIES: u64 = 4;
/// Frameworks keep a few spare events for each stream.
const MIN_EVENTS_IN_DOUBT: u64 = 64;
/// Programs keep pools of the other kinds, which they fill as they start.
pub const MIN_NOTABLE_OBJECTS: u64 = 16;

pub fn growth(recording: &Recording, objects: &ObjectReport, sites: &SiteIndex<'_>) -> Vec<Fact> {
    // An object is a block of size one.
    let fact = |leak: &Leak| match objects.kind {
        ObjectKind::Module => of_modules(recording, leak, sites),
        kind => Some(Fact::ObjectGrowth { kind, site: leak.site.clone(), count: leak.bytes.0 }),
    };
    let is_notable = |leak: &&Leak| match objects.kind {
        ObjectKind::GreenContext | ObjectKind::Import => true,
        ObjectKind::Module => matches!(of_modules(recording, leak, sites), Some(Fact::ObjectGrowth { .. })),
        ObjectKind::Event => leak.bytes.0 >= MIN_EVENTS_IN_DOUBT,
        _ => leak.bytes.0 >= MIN_NOTABLE_OBJECTS && leak.doubt != Some(Doubt::LikeLoading),
    };
    let in_doubt = objects.verdicts.leaks.iter().filter(|leak| leak.doubt.is_some()).filter(is_notable);
    let in_doubt = in_doubt.map(|leak| Fact::ObjectsInDoubt {
        kind: objects.kind,
        site: leak.site.clone(),
        count: leak.bytes.0,
    });
    objects.verdicts.growing().filter_map(fact).chain(in_doubt).collect()
}

/// Programs load code as they first need it, for minutes. It is a leak only if it is the same code again.
fn of_modules(recording: &Recording, leak: &Leak, sites: &SiteIndex<'_>) -> Option<Fact> {
    let (code, site) = (&recording.summary.code, leak.site.clone());
    if !code.has_fingerprints {
        return Some(Fact::UnidentifiedModules { site, count: leak.bytes.0 });
    }
    let copies = code
        .most_surplus
        .iter()
        .map(|(stack, count)| (*stack, Holding { count: *count, ..Holding::default() }));
    let count = sites.shares(copies).into_iter().find(|share| share.site.key() == site.key())?.holding.count;
    (count >= MIN_SURPLUS_COPIES).then_some(Fact::ObjectGrowth { kind: ObjectKind::Module, site, count })
}
