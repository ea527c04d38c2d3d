//! What the frees of blocks from before a recording mean for its figures and verdicts.

use std::ops::Range;

use vramtrace_format::{Bytes, EarlierFrees, Holding, Nanos, Place, PlaceSummary};

use crate::{Heap, Recording};

/// So few are no cache's turnover, however large they are.
const FEW_FREES: u64 = 2;

/// How a heap has moved, with the frees of blocks from before the recording counted in. `None` if the size of
/// one of those is not known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SinceJoining {
    pub freed_earlier: Option<Bytes>,
    /// The most that it was above its level at the start.
    pub peak_rise: Option<Bytes>,
}

pub fn since_joining(
    recording: &Recording,
    place: &PlaceSummary,
    heap: &Heap,
    has_peak: bool,
) -> SinceJoining {
    let own = place.earlier_frees.clone().unwrap_or_default();
    // A tensor's free has only its rounded size.
    let is_exact = candidates(recording, place).all(|frees| frees.all().unsized_blocks == 0)
        && !(heap.has_tensors_in_slabs() && own.all().freed.count > 0);
    SinceJoining {
        freed_earlier: is_exact.then_some(own.all().freed.bytes),
        peak_rise: (is_exact && has_peak).then(|| own.rise_given(place.peak.bytes)),
    }
}

/// Whether enough of them went during `period` for what a site `gained` to have only taken their place. A cache
/// that was full already gains new blocks as steadily as a leak does.
pub fn may_be_replaced_by(
    recording: &Recording,
    place: &PlaceSummary,
    gained: Holding,
    period: Range<Nanos>,
) -> bool {
    candidates(recording, place).map(|frees| frees.during(period.clone())).any(|gone| {
        let is_once = gone.freed.count <= FEW_FREES && gained.count > 8 * gone.freed.count;
        // A free of unknown size may be of any size, as when one call unmaps many pages.
        gone.unsized_blocks > 0 || !is_once && gone.freed.bytes.0 >= gained.bytes.0.div_ceil(2).max(1)
    })
}

/// The heap's own, and for a GPU those whose device is not known.
fn candidates<'a>(
    recording: &'a Recording,
    place: &'a PlaceSummary,
) -> impl Iterator<Item = &'a EarlierFrees> {
    let unplaced = recording.place(Place::Unknown).filter(|_| matches!(place.place, Place::Device(_)));
    [place].into_iter().chain(unplaced).flat_map(|place| &place.earlier_frees)
}
