//! Picks a shortage's cause: the largest avoidable thing without which the request would have fitted.

use vramtrace_format::Bytes;

use super::cause::{Cause, Culprit, Suspect};
use super::scene::Scene;
use super::suspects;
use crate::Doubt;

/// Something is a cause only if it takes at least one part in this many of the card.
const CAUSE_DIVISOR: u64 = 10;
/// Idle and leaked memory is of no use to anyone, so less of it is worth naming.
const WASTE_DIVISOR: u64 = 100;
/// A request is huge from one part in this many of the card.
const HUGE_DIVISOR: u64 = 4;
/// This many contexts are the cause if nothing else is known to fill the card.
const MANY_CONTEXTS: u64 = 4;

pub fn on_card(scene: &Scene<'_>, capacity: Bytes) -> Suspect {
    let (request, live, free) = (scene.request(), scene.plain_bytes(), scene.free_bytes());
    let shortfall = request - free.unwrap_or(capacity - live);
    let mut suspects = suspects::in_blocks(scene);
    suspects.extend(suspects::beside_blocks(scene));
    suspects.sort_by_key(|suspect| suspect.bytes);
    if let Some(found) = suspects.iter().rposition(|suspect| is_enough(suspect, shortfall, capacity)) {
        return suspects.swap_remove(found);
    }
    let least_to_fill = if free.is_some() { capacity.0 / 2 } else { capacity.0 - capacity.0 / HUGE_DIVISOR };
    if (live + request).0 >= least_to_fill || free.is_some() && request.0 >= capacity.0 / HUGE_DIVISOR {
        return needed(scene, capacity, Some(capacity));
    }
    let is_pile = |suspect: &Suspect| matches!(&suspect.culprit, Some(Culprit::Contexts(pile)) if pile.count >= MANY_CONTEXTS);
    let likeliest = suspects
        .into_iter()
        .rfind(|suspect| suspect.bytes > live.max(Bytes(capacity.0 / CAUSE_DIVISOR)) || is_pile(suspect));
    likeliest.unwrap_or(Suspect::new(Cause::Unknown, Bytes(0)))
}

/// All that a caching allocator could have had is what it had `reserved` and what was `free`.
pub fn in_cache(scene: &Scene<'_>, reserved: Bytes, free: Bytes, capacity: Option<Bytes>) -> Suspect {
    let (request, idle, within_reach) = (scene.request(), reserved - scene.plain_bytes(), reserved + free);
    if request <= free {
        // As under a limit that the program set itself.
        return Suspect::new(Cause::Unknown, Bytes(0));
    }
    let in_blocks = suspects::in_blocks(scene).into_iter();
    let enough = in_blocks.filter(|suspect| is_enough(suspect, request - free, within_reach));
    match enough.max_by_key(|suspect| suspect.bytes) {
        Some(suspect) if suspect.cause == Cause::Leak || idle < request => suspect,
        _ if idle >= request => Suspect::new(Cause::Fragmentation, idle),
        _ => needed(scene, within_reach, capacity),
    }
}

fn is_enough(suspect: &Suspect, shortfall: Bytes, room: Bytes) -> bool {
    use Cause::{Fragmentation, GraphMemory, IdlePool, Leak, OtherStream};
    let is_waste = matches!(suspect.cause, Leak | IdlePool | Fragmentation | OtherStream | GraphMemory);
    suspect.bytes >= shortfall
        && suspect.bytes.0 >= room.0 / if is_waste { WASTE_DIVISOR } else { CAUSE_DIVISOR }
}

/// For a program that may have needed all that it held.
fn needed(scene: &Scene<'_>, room: Bytes, capacity: Option<Bytes>) -> Suspect {
    if scene.request().0 >= room.0 / HUGE_DIVISOR {
        return Suspect::new(Cause::HugeRequest, scene.request());
    }
    let fills_half = |suspect: &Suspect| capacity.is_some_and(|capacity| suspect.bytes.0 >= capacity.0 / 2);
    still_growing(scene).filter(fills_half).unwrap_or(Suspect::new(Cause::WorkingSet, scene.plain_bytes()))
}

/// The most that lines gained together. Those that gained one after another are the stages of a step.
fn still_growing(scene: &Scene<'_>) -> Option<Suspect> {
    let leaks = &scene.verdicts.leaks;
    let was_in_a_pass = leaks.iter().any(|leak| leak.doubt.is_some_and(is_one_pass));
    // The weights were all there by the time that a pass began.
    let is_needed = |doubt| is_one_pass(doubt) || doubt == Doubt::LikeLoading && was_in_a_pass;
    let gains: Vec<_> = leaks
        .iter()
        .filter(|leak| !leak.doubt.is_some_and(is_needed))
        .map(|leak| (leak, suspects::gained(scene, leak)))
        .collect();
    let of_group =
        |group| gains.iter().filter(|(leak, _)| leak.group == group).map(|(_, bytes)| *bytes).sum::<Bytes>();
    let (leak, bytes) = *gains.iter().max_by_key(|(leak, bytes)| (of_group(leak.group), *bytes))?;
    let (site, from_seconds, to_seconds) = (leak.site.clone(), leak.from_seconds, leak.to_seconds);
    let culprit = Some(Culprit::Gainer { site, bytes, from_seconds, to_seconds });
    Some(Suspect { cause: Cause::StillGrowing, bytes: of_group(leak.group), culprit })
}

/// What one pass or step gains is the memory that it needs, however much that is.
pub fn is_one_pass(doubt: Doubt) -> bool {
    matches!(doubt, Doubt::LikeOnePass | Doubt::WithinOneStep)
}
