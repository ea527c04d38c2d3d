//! Hands the live blocks to a checkpoint a few at a time, while blocks come and go.

use vramtrace_format::{Address, Call, CheckpointWriter};

use super::slot::Slot;

#[derive(Default)]
pub struct Sweep {
    /// One bit for each slot whose block the checkpoint has, as it is now.
    written: Vec<u64>,
    written_count: usize,
    /// The blocks that it has, and that have ended or changed since the last step.
    taken_back: Vec<Address>,
    next_word: usize,
    /// How many blocks it lacked after the last step.
    lacking: Option<usize>,
}

impl Sweep {
    pub fn take_back(&mut self, slot: Slot, address: Address) {
        let (word, bit) = slot.bit();
        if let Some(bits) = self.written.get_mut(word).filter(|bits| **bits & bit != 0) {
            *bits &= !bit;
            self.written_count -= 1;
            self.taken_back.push(address);
        }
    }

    /// Leaves `progress` fewer blocks lacking than the last step did, so the sweep ends however fast new
    /// blocks come. True if none is lacking.
    pub fn advance(
        &mut self,
        occupied: &[u64],
        count: usize,
        call_at: impl Fn(Slot) -> Call,
        progress: usize,
        writer: &mut CheckpointWriter,
    ) -> bool {
        self.taken_back.drain(..).for_each(|address| writer.remove(address));
        self.written.resize(occupied.len(), 0);
        let goal = self.lacking.unwrap_or(count).saturating_sub(progress);
        while count - self.written_count > goal {
            let word = self.next_word;
            let lacking = occupied[word] & !self.written[word];
            Slot::all_in(word, lacking).for_each(|slot| writer.add(&call_at(slot)));
            self.written[word] |= lacking;
            self.written_count += lacking.count_ones() as usize;
            self.next_word = (word + 1) % self.written.len();
        }
        *self.lacking.insert(count - self.written_count) == 0
    }
}
