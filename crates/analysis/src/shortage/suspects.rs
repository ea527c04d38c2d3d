//! What was on the card at a failure that the program could have done without.

use vramtrace_format::{Api, Bytes, Framework, StackId};

use super::burst;
use super::cause::{Cause, Culprit, Suspect};
use super::scene::Scene;
use crate::{CachingAllocator, Entry, Leak, Ledger, SiteShare, contexts, pools};

/// Any pool has gaps at the ends of its blocks, of up to one part in this many of its idle memory.
const ORDINARY_GAPS_DIVISOR: u64 = 16;

/// Those among a heap's own blocks.
pub fn in_blocks(scene: &Scene<'_>) -> Vec<Suspect> {
    let ever_larger = ever_larger(scene);
    let gains = || scene.verdicts.growing().map(|leak| (leak, gained(scene, leak)));
    let leak = gains().max_by_key(|(_, bytes)| *bytes).map(|(leak, _)| {
        let stranded = ever_larger.clone().filter(|share| share.site.key() == leak.site.key());
        // The first of a line's stranded buffers count as warm-up, and are as useless as the rest.
        let bytes = gains().map(|(_, bytes)| bytes).sum::<Bytes>();
        let bytes = stranded.as_ref().map_or(bytes, |share| share.holding.bytes.max(bytes));
        let culprit = stranded.map_or_else(|| Culprit::Leak(leak.site.clone()), Culprit::EverLarger);
        Suspect { cause: Cause::Leak, bytes, culprit: Some(culprit) }
    });
    let is_unproven =
        |share: &SiteShare| scene.verdicts.growing().all(|leak| leak.site.key() != share.site.key());
    let stranded = ever_larger.filter(is_unproven).map(|share| Suspect {
        cause: Cause::StrandedBuffers,
        bytes: share.holding.bytes,
        culprit: Some(Culprit::EverLarger(share)),
    });
    [burst::find(scene), stranded, leak].into_iter().flatten().collect()
}

/// Those in the other lines of the driver's ledger.
pub fn beside_blocks(scene: &Scene<'_>) -> Vec<Suspect> {
    let Some(reading) = &scene.recent else { return Vec::new() };
    let recent = Ledger::new(reading);
    let lines = [
        (Cause::GraphMemory, Entry::GraphMemory),
        (Cause::Managed, Entry::Managed),
        (Cause::Neighbour, Entry::OtherProcesses),
        (Cause::Unexplained, Entry::Unexplained),
    ];
    let contexts = contexts::pile(scene.recording, reading, scene.sites).map(|pile| Suspect {
        cause: Cause::Contexts,
        bytes: pile.spare_bytes.unwrap_or_default(),
        culprit: Some(Culprit::Contexts(pile)),
    });
    let of_lines = lines.into_iter().map(|(cause, entry)| Suspect::new(cause, recent.at_least(entry)));
    of_lines.chain(contexts).chain(in_pools(scene)).collect()
}

/// What a line had gained of the memory that it held at the failure.
pub fn gained(scene: &Scene<'_>, leak: &Leak) -> Bytes {
    let held = scene.plain.iter().find(|share| share.site.key() == leak.site.key());
    held.map_or(Bytes(0), |share| share.holding.bytes.min(leak.bytes))
}

/// A caching allocator's slabs often double, and are all in use.
fn ever_larger(scene: &Scene<'_>) -> Option<SiteShare> {
    let stacks = &scene.shortage.instant.as_ref()?.ever_larger;
    let is_direct = |allocator| allocator == CachingAllocator::Of(Framework::Ggml);
    let is_stranded = |stack: StackId| {
        stacks.contains(&stack)
            && !scene.recording.is_open_slab(scene.place.place, stack)
            && scene.sites.attribution.caching_allocator(stack).is_none_or(is_direct)
    };
    let holders = scene.shortage.holders.iter().copied().filter(|(stack, _)| is_stranded(*stack));
    scene.sites.shares(holders).into_iter().next()
}

fn in_pools(scene: &Scene<'_>) -> Option<Suspect> {
    let ledger = scene.ledger.as_ref()?;
    let idle = ledger.at_least(Entry::PoolIdle);
    let Some((instant, use_of_pools)) =
        scene.shortage.instant.as_ref().and_then(|instant| Some((instant, instant.pools.as_ref()?)))
    else {
        return Some(Suspect::new(Cause::IdlePool, idle));
    };
    let in_gaps = Some(instant.gaps.within(idle))
        .filter(|gaps| gaps.0 > idle.0 / ORDINARY_GAPS_DIVISOR)
        .unwrap_or_default();
    let whole = idle - in_gaps;
    if in_gaps > whole {
        let culprit = pools::pinner(&instant.gaps, scene.sites).map(Culprit::Pinner);
        return Some(Suspect { cause: Cause::Fragmentation, bytes: in_gaps, culprit });
    }
    // Either the pool refused what it had room for, or it has grown beyond all that was ever live in it.
    let had_room = whole >= scene.request()
        && matches!(scene.shortage.call.api, Api::MemAllocAsync | Api::MemAllocFromPoolAsync);
    let never_needed = idle + instant.backing.pools - use_of_pools.most_live;
    let frees = pools::other_stream(use_of_pools, whole, scene.sites);
    Some(match frees.filter(|_| had_room || never_needed.0 >= whole.0 / 2) {
        Some(frees) => {
            Suspect { cause: Cause::OtherStream, bytes: whole, culprit: Some(Culprit::OtherStream(frees)) }
        }
        None if had_room && use_of_pools.has_other_streams => Suspect::new(Cause::OtherStream, whole),
        None => Suspect::new(Cause::IdlePool, whole),
    })
}
