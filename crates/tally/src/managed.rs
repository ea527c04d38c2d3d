//! Keeps a device's managed memory apart from its other blocks, since it need not be on the card.

use vramtrace_format::{Bytes, Call, DeviceSample, Managed, PlaceSummary, ProcessMemory, Reading, Readings};

use crate::backing;

/// Managed memory moves to the card in pieces of up to this size.
const PAGE_BYTES: u64 = 2 << 20;

/// For an allocation that `place` counts as live, and not yet in its peak. `managed` bytes are live with it.
#[cold]
pub fn allocate(place: &mut PlaceSummary, call: &Call, managed: Bytes) {
    let (live, peak) = (place.live.bytes, place.peak.bytes);
    let figures =
        place.managed.get_or_insert_with(|| Managed { peak_of_the_rest: peak, ..Managed::default() });
    if call.api.is_managed()
        && let Err(position) = figures.stacks.binary_search(&call.stack)
    {
        figures.stacks.insert(position, call.stack);
    }
    figures.peak = figures.peak.max(managed);
    figures.peak_of_the_rest = figures.peak_of_the_rest.max(live - managed);
    if live > peak {
        figures.at_peak = managed;
    }
}

/// How much of the `live` managed memory is on the card. NVML counts it for the card and for no process,
/// so it is what the card has gained beyond its processes. `reserved` is what the process's other blocks take.
pub fn on_card(
    readings: &mut Readings,
    sample: &DeviceSample,
    live: Bytes,
    reserved: Bytes,
) -> Option<Bytes> {
    let used = sample.card?.used;
    let at_most =
        Bytes(live.0.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES)) + sample.managed_pools_reserved;
    let listed = match sample.process {
        ProcessMemory::Measured(own) => sample.all_listed.or(Some(own)),
        _ => sample.all_listed,
    };
    let found = match (listed, readings.latest) {
        (Some(listed), _) => {
            let unlisted = used - listed;
            // A desktop is on no list of compute processes either.
            let usual = if at_most == Bytes(0) { unlisted } else { readings.unlisted.min(unlisted) };
            readings.unlisted = usual;
            unlisted - usual
        }
        (None, Some(previous)) if !sample.is_from_release_1() => moved(&previous, sample, used - reserved),
        (None, _) => Bytes(0),
    };
    let has_a_line = found > Bytes(0) || !sample.is_from_release_1();
    (at_most > Bytes(0) && has_a_line).then_some(found.min(at_most))
}

/// Without a list, whatever the card gained or lost beside the process's other blocks is put down to
/// managed memory first.
fn moved(previous: &Reading, sample: &DeviceSample, beside_blocks: Bytes) -> Bytes {
    let before = previous.managed_on_card.unwrap_or_default();
    let contexts = |sample: &DeviceSample| (sample.contexts, sample.green_contexts);
    match previous.sample.card.filter(|_| contexts(&previous.sample) == contexts(sample)) {
        Some(card) => {
            before + beside_blocks - (card.used - backing::reserved(&previous.backing, &previous.sample))
        }
        None => before,
    }
}
