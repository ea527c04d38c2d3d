//! Contexts that a program keeps making on one GPU.

use vramtrace_format::{Bytes, ObjectKind, Place, Reading};

use crate::site_index::SiteIndex;
use crate::{Entry, Ledger, Recording, Site};

#[derive(Clone, Debug, PartialEq)]
pub struct ContextPile {
    pub count: u64,
    /// What all but one of them take.
    pub spare_bytes: Option<Bytes>,
    /// The line that made most.
    pub creator: Site,
}

/// `None` unless the reading has more than one context.
pub fn pile(recording: &Recording, reading: &Reading, sites: &SiteIndex<'_>) -> Option<ContextPile> {
    let count = Some(u64::from(reading.sample.contexts)).filter(|count| *count > 1)?;
    let stacks = &recording.place(Place::Objects(ObjectKind::Context))?.stacks;
    let creator =
        sites.shares(stacks.iter().map(|stack| (stack.stack, stack.at_peak))).into_iter().next()?.site;
    let all = Ledger::new(reading).at_least(Entry::Contexts);
    Some(ContextPile { count, spare_bytes: (all.0 > 0).then(|| all - Bytes(all.0 / count)), creator })
}
