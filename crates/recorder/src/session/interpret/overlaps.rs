//! Bounds each heap's true peak where the calls of several threads overlap.
//!
//! A call takes effect at some instant while it is in the driver. The tally counts an allocation after
//! that and a free before, so its peak can be too low. The upper bound counts each block from when its
//! allocation began until its free returned. A free that was set aside counts late instead, so the peak
//! can be too high too. The lower bound counts such a free from when it began.

mod ceiling;
mod floor;
#[cfg(test)]
mod tests;

use vramtrace_format::{Bytes, Call, Note, PeakBounds, Place};

use crate::session::intake::{Moment, Position};
use ceiling::Ceiling;
use floor::Floor;

/// Takes each entry, and then the blocks that it made or ended.
#[derive(Default)]
pub struct Overlaps {
    heaps: Vec<Heap>,
    position: Position,
    /// See `RawCall::far_end`.
    far_end: Moment,
    /// Where the free began that is taking effect, if it was set aside.
    late_free: Option<Position>,
}

#[derive(Default)]
struct Heap {
    place: Place,
    live: u64,
    peak: u64,
    ceiling: Ceiling,
    floor: Floor,
    noted: PeakBounds,
}

impl Overlaps {
    #[inline(always)]
    pub fn enter(&mut self, position: Position, far_end: Moment) {
        (self.position, self.far_end) = (position, far_end);
    }

    pub fn set_aside(&mut self, begun: Position) {
        self.heaps.iter_mut().for_each(|heap| heap.floor.set_aside(begun));
    }

    /// The frees from now until `end_late_free` are those of the call that was set aside at `begun`.
    pub fn begin_late_free(&mut self, begun: Position) {
        self.late_free = Some(begun);
    }

    pub fn end_late_free(&mut self) {
        if let Some(begun) = self.late_free.take() {
            self.heaps.iter_mut().for_each(|heap| heap.floor.returned(begun));
        }
    }

    #[inline(always)]
    pub fn allocated(&mut self, call: &Call) {
        let (position, began) = (self.position, self.far_end);
        if let Some(heap) = self.heap_of(call) {
            heap.live = heap.live.saturating_add(call.size.0);
            heap.peak = heap.peak.max(heap.live);
            heap.floor.reach(heap.live);
            heap.ceiling.allocate(call, began, position);
        }
    }

    #[inline(always)]
    pub fn freed(&mut self, call: &Call) {
        let (position, returned, late_free) = (self.position, self.far_end.next, self.late_free);
        if let Some(heap) = self.heap_of(call) {
            heap.live = heap.live.saturating_sub(call.size.0);
            heap.ceiling.free(call, position, returned);
            if let Some(begun) = late_free {
                heap.floor.free_since(begun, call.size.0);
            }
        }
    }

    /// A note for a heap whose bounds are not those that a reader would take from the notes so far.
    pub fn next_note(&mut self) -> Option<Note> {
        self.heaps.iter_mut().find_map(|heap| {
            let (peak, lower, upper) =
                (Bytes(heap.peak), Bytes(heap.floor.highest()), Bytes(heap.ceiling.highest()));
            let bounds = PeakBounds { peak, lower, upper };
            (bounds != heap.noted.given(peak)).then(|| {
                heap.noted = bounds;
                Note::Overlap { place: heap.place, below: peak - lower, above: upper - peak }
            })
        })
    }

    /// Only the driver's calls say how long they took.
    #[inline(always)]
    fn heap_of(&mut self, call: &Call) -> Option<&mut Heap> {
        if !call.result.succeeded() || matches!(call.place, Place::Objects(_) | Place::SubAllocator(_)) {
            return None;
        }
        let known = self.heaps.iter().position(|heap| heap.place == call.place);
        let index = known.unwrap_or_else(|| self.add_heap(call.place));
        Some(&mut self.heaps[index])
    }

    #[cold]
    fn add_heap(&mut self, place: Place) -> usize {
        self.heaps.push(Heap { place, ..Heap::default() });
        self.heaps.len() - 1
    }
}
