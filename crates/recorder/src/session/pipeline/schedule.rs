//! When a checkpoint is due, and how many events may come while it is written.

use vramtrace_format::{Bytes, EventIndex};
use vramtrace_store::write::Roller;
use vramtrace_tally::Tally;

/// A step takes about a tenth of a millisecond, whether it writes these blocks or these entries of a summary.
pub const BLOCKS_PER_STEP: usize = 4096;
const SUMMARY_ENTRIES_PER_STEP: usize = 256;
const MAX_EVENTS_PER_STEP: u64 = 4096;
const MIN_EVENTS_PER_STEP: u64 = 32;
/// Few events take more.
const BYTES_PER_EVENT: u64 = 4;

/// The larger a checkpoint is, the more events come before the next, so that checkpoints stay a small
/// share of the file and of the collector's time.
const EVENTS_PER_BLOCK: u64 = 32;
const EVENTS_PER_SUMMARY_ENTRY: u64 = 256;
const MIN_EVENTS_PER_CHECKPOINT: u64 = 1 << 15;
/// A viewer that zooms in replays the events since the last waypoint or checkpoint.
const MIN_EVENTS_PER_WAYPOINT: u64 = 1 << 20;
/// Measuring looks at every stack.
const MIN_EVENTS_PER_MEASUREMENT: u64 = 1 << 14;

#[derive(Default)]
pub struct Schedule {
    last_checkpoint: EventIndex,
    pub last_waypoint: EventIndex,
    pub checkpoint_bytes: usize,
    /// By how much the file has grown since the last checkpoint.
    pub bytes_since: Bytes,
    measured_at: EventIndex,
    blocks: usize,
    summary_entries: usize,
}

impl Schedule {
    pub fn needs_measuring(&self, events: EventIndex) -> bool {
        (events - self.measured_at).0 >= MIN_EVENTS_PER_MEASUREMENT.max(self.summary_entries as u64 / 8)
    }

    /// Returns the number of entries in a summary.
    pub fn measure(&mut self, tally: &Tally) -> usize {
        (self.measured_at, self.blocks) = (tally.events(), tally.block_count());
        self.summary_entries = tally.summary_entries();
        self.summary_entries
    }

    pub fn is_due(&self, events: EventIndex, allowance: Bytes) -> bool {
        let by_size =
            self.blocks as u64 * EVENTS_PER_BLOCK + self.summary_entries as u64 * EVENTS_PER_SUMMARY_ENTRY;
        self.bytes_since >= Roller::checkpoint_spacing(allowance) - room_while_writing(allowance)
            || (events - self.last_checkpoint).0 >= by_size.max(MIN_EVENTS_PER_CHECKPOINT)
    }

    pub fn is_waypoint_due(&self, events: EventIndex) -> bool {
        let since = events - self.last_checkpoint.max(self.last_waypoint);
        since.0 >= MIN_EVENTS_PER_WAYPOINT.max(self.blocks as u64 * EVENTS_PER_BLOCK)
    }

    /// Under a cap the checkpoint has to be done before the file has grown too far.
    pub fn events_per_step(&self, allowance: Bytes) -> usize {
        let steps = 1 + self.blocks / BLOCKS_PER_STEP + self.summary_entries / SUMMARY_ENTRIES_PER_STEP;
        let events = room_while_writing(allowance).0 / BYTES_PER_EVENT / steps as u64;
        events.clamp(MIN_EVENTS_PER_STEP, MAX_EVENTS_PER_STEP) as usize
    }

    /// For a checkpoint that stands for this many events.
    pub fn restart(&mut self, events: EventIndex) {
        (self.last_checkpoint, self.bytes_since) = (events, Bytes(0));
    }
}

fn room_while_writing(allowance: Bytes) -> Bytes {
    Bytes(Roller::checkpoint_spacing(allowance).0 / 4)
}
