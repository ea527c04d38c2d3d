//! What the frees of blocks from before a recording mean for its figures.

use vramtrace_format::{Bytes, EarlierFrees, Place, PlaceSummary};

use crate::{Heap, Recording};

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

/// The heap's own, and for a GPU those whose device is not known.
pub fn candidates<'a>(
    recording: &'a Recording,
    place: &'a PlaceSummary,
) -> impl Iterator<Item = &'a EarlierFrees> {
    let unplaced = recording.place(Place::Unknown).filter(|_| matches!(place.place, Place::Device(_)));
    [place].into_iter().chain(unplaced).flat_map(|place| &place.earlier_frees)
}
