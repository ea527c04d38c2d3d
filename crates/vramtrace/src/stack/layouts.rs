//! Recognises a stack without unwinding it.
//!
//! Few stacks begin at the same instruction and depth, and those mostly have frames of the same
//! sizes. A layout lists every word that the unwinding of such a stack depended on. If those words
//! are the same again, so is each step from the first on, and with it the stack. Unlike in a walk,
//! no read waits for another, and no branch depends on one.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use foldhash::HashMap;

use super::Registers;
use super::reference::MAX_DEPTH;
use super::step::{Slots, StackMemory};
use super::trie::Walk;

const MAX_LAYOUTS_PER_START: usize = 6;
/// About 1 MiB and 3 MiB a thread. Further stacks are walked.
const MAX_SLOTS: usize = 1 << 18;
const MAX_STACKS: usize = 1 << 15;

/// A pair for the frame pointer register, and one for each frame's two words.
static KEYS: LazyLock<Vec<[u64; 2]>> = LazyLock::new(|| {
    let random = RandomState::new();
    (0..=MAX_DEPTH).map(|pair| [0, 1].map(|half| random.hash_one((pair, half)))).collect()
});

/// Trying the wrong layout reads words that were never written, which valgrind would report.
static IS_UNDER_VALGRIND: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains("/vgpreload_"))
});

#[derive(Default)]
pub struct Layouts {
    /// By the instruction and the stack pointer.
    by_start: HashMap<(u64, u64), Vec<Layout>>,
    slot_count: usize,
    stack_count: usize,
}

struct Layout {
    slots: Slots,
    stacks: HashMap<u128, Walk>,
}

impl Layouts {
    #[inline]
    pub fn recall(&self, registers: &Registers, memory: &StackMemory) -> Option<Walk> {
        let candidates = self.by_start.get(&(registers.ip, registers.sp))?;
        candidates
            .iter()
            .find_map(|layout| layout.stacks.get(&fingerprint(&layout.slots, registers, memory)?).copied())
    }

    pub fn has_room(&self, registers: &Registers) -> bool {
        let is_crowded = self
            .by_start
            .get(&(registers.ip, registers.sp))
            .is_some_and(|known| known.len() >= MAX_LAYOUTS_PER_START);
        !is_crowded && self.slot_count < MAX_SLOTS && self.stack_count < MAX_STACKS && !*IS_UNDER_VALGRIND
    }

    /// `slots` are those that the walk of the present stack read.
    pub fn learn(&mut self, registers: &Registers, memory: &StackMemory, slots: Slots, walk: Walk) {
        let Some(fingerprint) = fingerprint(&slots, registers, memory) else { return };
        let candidates = self.by_start.entry((registers.ip, registers.sp)).or_default();
        let position = candidates.iter().position(|layout| layout.slots == slots).unwrap_or_else(|| {
            self.slot_count += slots.len();
            candidates.push(Layout { slots, stacks: HashMap::default() });
            candidates.len() - 1
        });
        self.stack_count += usize::from(candidates[position].stacks.insert(fingerprint, walk).is_none());
    }
}

/// The NH hash, with random keys: two different lists of words agree with a chance of 2⁻⁶⁴.
#[inline]
fn fingerprint(slots: &Slots, registers: &Registers, memory: &StackMemory) -> Option<u128> {
    let (first, keys) = KEYS.split_first().filter(|(_, keys)| slots.len() <= 2 * keys.len())?;
    let product = |(words, keys): ([u64; 2], &[u64; 2])| {
        u128::from(words[0].wrapping_add(keys[0])) * u128::from(words[1].wrapping_add(keys[1]))
    };
    let register = product(([if slots.needs_frame_pointer { registers.fp } else { 0 }, 0], first));
    Some(memory.gather(slots)?.zip(keys).map(product).fold(register, u128::wrapping_add))
}
