//! Puts each block of the peak in exactly one group.

use std::collections::BTreeMap;

use vramtrace_estimate::{Component, Expectation, Part, Subject};
use vramtrace_format::{Bytes, PlaceSummary, Tag, TagSetId, Tags};

use super::lifetimes::{Inferred, Phases, Share};
use super::{Basis, RowName};
use crate::Held;
use crate::site_index::SiteIndex;

pub struct Group<'a> {
    pub name: RowName,
    pub part: Option<&'a Part>,
    pub component: Option<Component>,
    /// `None` if nothing in the recording says what belongs here.
    pub basis: Option<Basis>,
    pub shares: Vec<Share<'a>>,
    /// The part that is slabs, by their sub-allocator.
    pub slabs: BTreeMap<String, Bytes>,
    /// All of it was there before the work began.
    pub is_loaded: bool,
    /// Blocks with its tag count in an earlier group.
    pub has_lent_blocks: bool,
}

impl Group<'_> {
    fn new(name: RowName) -> Self {
        let (shares, slabs) = Default::default();
        Self {
            name,
            part: None,
            component: None,
            basis: None,
            shares,
            slabs,
            is_loaded: false,
            has_lent_blocks: false,
        }
    }

    pub fn bytes(&self) -> Bytes {
        self.shares.iter().map(|share| share.holding.bytes).sum()
    }
}

/// One for each part of the estimate, then those that it does not name.
pub fn groups<'a>(
    tags: &Tags,
    place: &'a PlaceSummary,
    held: &Held,
    expectation: &'a Expectation,
    sites: &SiteIndex<'_>,
) -> Vec<Group<'a>> {
    let of_part = |part: &'a Part| Group {
        part: Some(part),
        component: part.subject.component(),
        basis: held.tags.iter().any(|tag| part.subject.covers(&tag.tag)).then_some(Basis::Tags),
        ..Group::new(RowName::Subject(part.subject.clone()))
    };
    let allocated =
        expectation.parts.iter().filter(|part| part.subject != Subject::Component(Component::Context));
    let mut groups = Groups(allocated.map(of_part).collect());

    let mut untagged = Vec::new();
    for stack in &place.stacks {
        let mut rest = stack.at_peak;
        for &(set, holding) in &stack.tagged_at_peak {
            if groups.add_tagged(tags, set, Share { stack, holding }) {
                rest -= holding;
            }
        }
        untagged.extend((rest.count > 0).then_some(Share { stack, holding: rest }));
    }
    for share in untagged.extract_if(.., |share| sites.attribution.is_cublas_workspace(share.stack.stack)) {
        let group = groups.named(RowName::CublasWorkspaces);
        group.basis = Some(Basis::Lifetimes);
        group.shares.push(share);
    }
    let phases = Phases::new(place, expectation, sites);
    let has_tags =
        |component| groups.0.iter().any(|group| group.component == Some(component) && group.basis.is_some());
    for (share, inferred) in phases.infer(untagged, held, expectation, sites, has_tags) {
        let group = match inferred {
            Inferred::Component(component) => groups.of_component(component),
            Inferred::Leak => groups.named(RowName::Leaks),
            Inferred::Untagged => groups.named(RowName::Untagged),
        };
        group.basis = Some(if inferred == Inferred::Untagged { Basis::Tags } else { Basis::Lifetimes });
        group.shares.push(share);
    }
    for group in &mut groups.0 {
        group.is_loaded = group.shares.iter().all(|share| phases.is_loaded(share.stack));
        group.basis = group.basis.or(group.component.map(|_| Basis::Lifetimes));
    }
    groups.0.sort_by_key(|group| (group.part.is_none(), group.component.ok_or(())));
    groups.0
}

struct Groups<'a>(Vec<Group<'a>>);

impl<'a> Groups<'a> {
    /// False if none of the tags says where it belongs.
    fn add_tagged(&mut self, tags: &Tags, set: TagSetId, share: Share<'a>) -> bool {
        let covers = |group: &Group<'_>| {
            group.part.is_some_and(|part| tags.of(set).any(|tag| part.subject.covers(tag)))
        };
        let first = self.0.iter().position(covers);
        let later = self.0.iter_mut().filter(|group| covers(group)).skip(1);
        later.for_each(|group| group.has_lent_blocks = true);

        let slab = tags.of(set).find(|tag| tag.key == Tag::SLAB).map(|tag| &tag.value);
        let named = tags
            .of(set)
            .filter_map(|tag| Component::named(&tag.value))
            .find(|named| *named != Component::Context);
        let is_paged_cache =
            slab.is_some_and(|name| ["kv", "page"].iter().any(|word| name.to_lowercase().contains(word)));
        let group = match (first, named.or(is_paged_cache.then_some(Component::Kv))) {
            (Some(index), _) => &mut self.0[index],
            (None, Some(component)) => self.of_component(component),
            (None, None) => return false,
        };
        group.basis = Some(Basis::Tags);
        group.shares.push(share);
        slab.inspect(|name| *group.slabs.entry((*name).clone()).or_default() += share.holding.bytes);
        true
    }

    fn of_component(&mut self, component: Component) -> &mut Group<'a> {
        let new = Group {
            component: Some(component),
            ..Group::new(RowName::Subject(Subject::Component(component)))
        };
        self.find_or_add(|group| group.component == Some(component), new)
    }

    fn named(&mut self, name: RowName) -> &mut Group<'a> {
        self.find_or_add(|group| group.name == name, Group::new(name.clone()))
    }

    fn find_or_add(&mut self, is_it: impl Fn(&Group<'a>) -> bool, new: Group<'a>) -> &mut Group<'a> {
        let index = self.0.iter().position(is_it).unwrap_or(self.0.len());
        self.0.extend((index == self.0.len()).then_some(new));
        &mut self.0[index]
    }
}
