//! Picks a shortage's cause: the largest avoidable thing without which the request would have fitted.

use vramtrace_format::Bytes;

use super::cause::{Cause, Culprit, Suspect};
use super::scene::Scene;
use super::suspects;

/// Something is a cause only if it takes at least one part in this many of the card.
const CAUSE_DIVISOR: u64 = 10;
/// Idle memory is so easy to get back that less of it is worth naming.
const IDLE_DIVISOR: u64 = 100;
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
    use Cause::{Fragmentation, GraphMemory, IdlePool, OtherStream};
    let is_idle = matches!(suspect.cause, IdlePool | Fragmentation | OtherStream | GraphMemory);
    suspect.bytes >= shortfall
        && suspect.bytes.0 >= room.0 / if is_idle { IDLE_DIVISOR } else { CAUSE_DIVISOR }
}

/// For a program that may have needed all that it held.
fn needed(scene: &Scene<'_>, room: Bytes, capacity: Option<Bytes>) -> Suspect {
    let in_doubt: Bytes = scene.verdicts.leaks.iter().map(|leak| suspects::gained(scene, leak)).sum();
    if scene.request().0 >= room.0 / HUGE_DIVISOR {
        Suspect::new(Cause::HugeRequest, scene.request())
    } else if capacity.is_some_and(|capacity| in_doubt.0 >= capacity.0 / 2) {
        Suspect::new(Cause::StillGrowing, in_doubt)
    } else {
        Suspect::new(Cause::WorkingSet, scene.plain_bytes())
    }
}
