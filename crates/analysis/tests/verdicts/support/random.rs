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

/// Distributions for the generated programs.
impl Random {
    /// Above 0, and at most 1.
    pub fn fraction(&self) -> f64 {
        self.between(1, 1 << 30) as f64 / f64::from(1 << 30)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.fraction() <= probability
    }

    pub fn real(&self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.fraction()
    }

    /// Each doubling between the two is as likely.
    pub fn magnitude(&self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.fraction())
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() as u64 - 1) as usize]
    }
}
