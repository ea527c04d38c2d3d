//! Tells the driver's blocks that are a caching allocator's slabs from those that the program uses directly.
//!
//! A slab is charged to whichever line made the cache grow, and stays when its tensors go. So no verdict is
//! ever drawn from one.

use vramtrace_format::{Framework, Place, StackSummary, Tag};
use vramtrace_sites::CachingAllocator;

use crate::Recording;
use crate::site_index::SiteIndex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slab {
    /// The recording has the tensors inside.
    Open,
    Closed(CachingAllocator),
}

/// `None` if the stack's blocks are no slabs.
pub fn kind(
    recording: &Recording,
    sites: &SiteIndex<'_>,
    place: Place,
    stack: &StackSummary,
) -> Option<Slab> {
    if place == Place::PinnedHost {
        let allocator = sites.attribution.caching_allocator(stack.stack);
        return allocator
            .filter(|allocator| *allocator == CachingAllocator::OfPinnedMemory)
            .map(Slab::Closed);
    } else if !matches!(place, Place::Device(_)) {
        return None;
    } else if recording.is_open_slab(place, stack.stack) {
        return Some(Slab::Open);
    }
    let unfollowed = recording.unfollowed_slabs.get(&stack.stack).copied().map(CachingAllocator::Of);
    let allocator = unfollowed.or_else(|| sites.attribution.caching_allocator(stack.stack))?;
    let is_direct = match allocator {
        // Each of its buffers lasts just as long as its tensors.
        CachingAllocator::Of(Framework::Ggml) => true,
        // The hook would have seen a tensor in it, so the cache was off or was not used.
        CachingAllocator::Of(framework) => {
            recording.catalog.hook(framework).is_some_and(|hook| hook.problem.is_none())
        }
        _ => false,
    };
    let mut tags = stack.lifetimes.iter().flat_map(|life| recording.summary.tags.of(life.tags));
    (!is_direct && !tags.any(|tag| tag.key == Tag::SLAB)).then_some(Slab::Closed(allocator))
}
