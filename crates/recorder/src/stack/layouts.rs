//! Recognises a stack without unwinding it.
//!
//! Few stacks begin at the same instruction and depth, and those mostly have frames of the same
//! sizes. A layout lists every word that the unwinding of such a stack depended on. If those words
//! are the same again, so is each step from the first on, and with it the stack. Unlike in a walk,
//! no read waits for another, and only one branch for each page depends on them.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::reference::MAX_DEPTH;
use super::registers::Registers;
use super::trie::Walk;
use super::unwind::{Slots, StackMemory};

const MAX_LAYOUTS_PER_START: usize = 6;
/// The limit for each thread. Stacks beyond it are walked through the trie.
const MAX_BYTES: usize = 4 << 20;
/// Roughly, with the tables' spare room.
const BYTES_PER_LAYOUT: usize = 512;
const BYTES_PER_HASH: usize = 64;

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
    size_bytes: usize,
}

struct Layout {
    slots: Slots,
    /// The partial hashes of its stacks, up to the start of each new page.
    beginnings: HashSet<u128>,
    stacks: HashMap<u128, Walk>,
}

/// Call this before any other use of the module, while forks and thread cancellation are blocked.
pub fn prepare() {
    LazyLock::force(&KEYS);
    LazyLock::force(&IS_UNDER_VALGRIND);
}

impl Layouts {
    #[inline]
    pub fn recall(&self, registers: &Registers, memory: &StackMemory) -> Option<Walk> {
        self.by_start.get(&(registers.ip, registers.sp))?.iter().find_map(|layout| {
            let hash =
                memory.hash(&layout.slots, registers.fp, &KEYS, |hash| layout.beginnings.contains(&hash))?;
            layout.stacks.get(&hash).copied()
        })
    }

    pub fn has_room(&self, registers: &Registers) -> bool {
        let is_crowded = self
            .by_start
            .get(&(registers.ip, registers.sp))
            .is_some_and(|known| known.len() >= MAX_LAYOUTS_PER_START);
        !is_crowded && self.size_bytes < MAX_BYTES && !*IS_UNDER_VALGRIND
    }

    /// `slots` are those that the walk of the present stack read.
    pub fn learn(&mut self, registers: &Registers, memory: &StackMemory, slots: Slots, walk: Walk) {
        let mut beginnings = Vec::new();
        let note = |hash| {
            beginnings.push(hash);
            true
        };
        let Some(hash) = memory.hash(&slots, registers.fp, &KEYS, note) else { return };
        let candidates = self.by_start.entry((registers.ip, registers.sp)).or_default();
        let position = candidates.iter().position(|layout| layout.slots == slots).unwrap_or_else(|| {
            self.size_bytes += BYTES_PER_LAYOUT + slots.size_bytes();
            candidates.reserve_exact(1);
            candidates.push(Layout { slots, beginnings: HashSet::default(), stacks: HashMap::default() });
            candidates.len() - 1
        });
        self.size_bytes += BYTES_PER_HASH * (1 + beginnings.len());
        candidates[position].beginnings.extend(beginnings);
        candidates[position].stacks.insert(hash, walk);
    }
}
