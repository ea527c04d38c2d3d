//! Seeded chance.

use std::cell::Cell;

/// glibc's `rand_r`. A seed then makes the same calls here as in `tests/programs/verdicts.c`, and
/// no update of a dependency changes which programs are judged.
pub struct Random(Cell<u32>);

impl Random {
    pub fn new(seed: u32) -> Self {
        Self(Cell::new(seed.wrapping_mul(2_654_435_761)))
    }

    /// Both ends are included.
    pub fn between(&self, low: u64, high: u64) -> u64 {
        low + (self.bits(11) << 20 | self.bits(10) << 10 | self.bits(10)) % (high - low + 1)
    }

    fn bits(&self, count: u32) -> u64 {
        self.0.set(self.0.get().wrapping_mul(1_103_515_245).wrapping_add(12_345));
        u64::from(self.0.get() >> 16) % (1 << count)
    }
}
