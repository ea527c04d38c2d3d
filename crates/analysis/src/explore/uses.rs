//! The uses of single blocks. A heap has a log of them only if no event is missing, so its blocks and changes are
//! numbered as in the track.

use vramtrace_format::Place;

use super::{Allocation, Exploration};
use crate::{Saving, Site, Used};

impl Exploration {
    /// The latest first. `None` if the recording has no uses for this place.
    pub fn uses(&self, place: Place, block: &Allocation) -> Option<impl Iterator<Item = &Used>> {
        let (log, track) = (self.recording.uses.as_ref()?.of(place).ok()?, self.track(place));
        let first = track.blocks.partition_point(|other| other.start < block.start);
        let mut same_time =
            (first..track.blocks.len()).take_while(|index| track.blocks[*index].start == block.start);
        Some(log.uses_of_block(same_time.find(|index| track.allocation(*index) == *block)?))
    }

    pub fn site_of_use(&self, used: &Used) -> Site {
        self.site_index().of(used.stack).0
    }

    /// The largest of those that it frees when that counts most.
    pub fn block_of(&self, place: Place, saving: &Saving) -> Allocation {
        let track = self.track(place);
        track.allocation(track.changes[saving.allocation].block())
    }
}
