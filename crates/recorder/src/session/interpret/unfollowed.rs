//! The live blocks that the memory budget has no room for.
//!
//! Their allocations and frees are still written, so a reader that has every event can follow them.

use vramtrace_format::{Address, Api, Call, Note, Place, ThreadId};

use crate::os;

#[derive(Default)]
pub struct Unfollowed {
    count: u64,
    /// Keeps a stray free from passing for that of the last block.
    sum_of_addresses: u64,
    has_warned: bool,
    /// The thread that has called the driver while such blocks were live.
    caller: Option<ThreadId>,
    /// Another has too. The calls may have overlapped, and the bounds of the peak need every block's size.
    has_several_callers: bool,
    noted_count: u64,
}

impl Unfollowed {
    #[inline]
    pub fn may_be_live(&self) -> bool {
        (self.count, self.sum_of_addresses) != (0, 0)
    }

    pub fn count(&self) -> u64 {
        self.count.max(self.may_be_live().into())
    }

    #[inline(always)]
    pub fn witness(&mut self, call: &Call) {
        // An event's destruction has neither a place nor a thread.
        let is_of_memory = call.api != Api::EventDestroy
            && !matches!(call.place, Place::Objects(_) | Place::SubAllocator(_));
        if self.may_be_live() && is_of_memory {
            self.has_several_callers |= *self.caller.get_or_insert(call.thread) != call.thread;
        }
    }

    /// A note that the peak is unknown, if it is and the last such note is out of date.
    pub fn next_note(&mut self) -> Option<Note> {
        let blocks = self.count().max(1);
        (self.has_several_callers && blocks > self.noted_count).then(|| {
            self.noted_count = blocks;
            Note::LostTrack { blocks }
        })
    }

    #[cold]
    pub fn add(&mut self, address: Address) {
        self.count += 1;
        self.sum_of_addresses = self.sum_of_addresses.wrapping_add(address.0);
        if !std::mem::replace(&mut self.has_warned, true) {
            os::say(
                "the recorder's memory budget has no room for more live blocks, so some figures may be unknown. \
                 Raise --max-memory or VRAMTRACE_MAX_MEMORY. The program keeps running",
            );
        }
    }

    /// For a free that matched no block in the tally.
    #[cold]
    pub fn free(&mut self, address: Address) {
        if self.may_be_live() {
            self.count = self.count.saturating_sub(1);
            self.sum_of_addresses = self.sum_of_addresses.wrapping_sub(address.0);
        }
    }
}
