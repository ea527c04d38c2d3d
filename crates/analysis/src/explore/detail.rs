//! The stacks and tags of one site, or of one block.

use std::collections::BTreeSet;

use vramtrace_format::{Place, Tag};

use super::sites::failing_stacks;
use super::{Allocation, Exploration, SiteId};
use crate::StackLine;

pub struct Detail {
    /// For a site, the stack that held most.
    pub allocation_stack: Vec<StackLine>,
    /// For a site, the stack that freed most of that one's blocks. `None` if none was freed.
    pub free_stack: Option<Vec<StackLine>>,
    /// For a site, all that its blocks have had.
    pub tags: BTreeSet<Tag>,
}

impl Exploration {
    pub fn detail(&self, place: Place, site: SiteId, block: Option<Allocation>) -> Option<Detail> {
        let (allocated_by, freed_by, sets): (_, _, BTreeSet<_>) = match block {
            Some(block) => {
                (block.origin.stack, block.free.map(|(_, origin)| origin.stack), [block.origin.tags].into())
            }
            None => {
                // The line may only make driver objects, or only have failed.
                let mut places =
                    [place].into_iter().chain(self.recording.summary.places.iter().map(|other| other.place));
                let largest =
                    places.find_map(|place| self.stacks_of(place, site).max_by_key(|stack| stack.most));
                let failed =
                    || failing_stacks(self.summary(place)).find(|stack| self.sites.of_stack(*stack) == site);
                let recent = self
                    .track(place)
                    .origins
                    .iter()
                    .filter(|origin| self.sites.of_stack(origin.stack) == site);
                let lasting = self.stacks_of(place, site).flat_map(|stack| &stack.lifetimes);
                (
                    largest.map(|largest| largest.stack).or_else(failed)?,
                    largest
                        .into_iter()
                        .flat_map(|largest| &largest.freed_by)
                        .max_by_key(|(_, count)| *count)
                        .map(|(stack, _)| *stack),
                    recent.map(|origin| origin.tags).chain(lasting.map(|life| life.tags)).collect(),
                )
            }
        };
        let index = self.site_index();
        Some(Detail {
            allocation_stack: index.attribution.stack_lines(allocated_by),
            free_stack: freed_by.map(|stack| index.attribution.stack_lines(stack)),
            tags: sets.into_iter().flat_map(|set| self.recording.summary.tags.of(set)).cloned().collect(),
        })
    }
}
