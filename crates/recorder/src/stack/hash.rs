//! Names a list of return addresses by one number.
//!
//! The list is taken as a polynomial, and evaluated at a random point modulo a prime. Two stacks of
//! up to 512 frames then agree with a chance of 2⁻⁵², whatever their addresses, and the part of a few frames
//! can be worked out beforehand.

use std::hash::{BuildHasher, RandomState};

const PRIME: u64 = (1 << 61) - 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackHash(u64);

/// The hash of a stack's innermost frames. It may be a little above the prime.
#[derive(Clone, Copy)]
pub struct Unfinished(u64);

/// What some frames do to the hash of those before them.
#[derive(Clone, Copy, Default)]
pub struct Part {
    /// With this, the two halves of a product are its bits above and below the prime's.
    factor_times_8: u64,
    sum: u64,
}

pub struct Point(u64);

impl Default for Point {
    fn default() -> Self {
        Self(RandomState::new().hash_one(()) % PRIME)
    }
}

impl Unfinished {
    pub const EMPTY: Self = Self(1);

    #[inline]
    pub fn and(self, part: Part) -> Self {
        let product = u128::from(self.0) * u128::from(part.factor_times_8);
        // 2⁶¹ is one modulo the prime, so the high bits can be added to the low ones.
        let sum = (product >> 64) as u64 + (product as u64 >> 3) + part.sum;
        Self((sum & PRIME) + (sum >> 61))
    }

    #[inline]
    pub fn finish(self) -> StackHash {
        StackHash(self.0.min(self.0.wrapping_sub(PRIME)))
    }
}

impl Part {
    pub const EMPTY: Self = Self { factor_times_8: 8, sum: 0 };

    pub fn and(self, address: u64, point: &Point) -> Self {
        let next = |value, sum| Unfinished(value).and(Self { factor_times_8: 8 * point.0, sum }).finish().0;
        Self { factor_times_8: 8 * next(self.factor_times_8 / 8, 0), sum: next(self.sum, address % PRIME) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_depends_on_the_frames_and_not_on_how_they_are_grouped() {
        let point = Point::default();
        let hash = |groups: &[&[u64]]| {
            let part =
                |group: &&[u64]| group.iter().fold(Part::EMPTY, |part, address| part.and(*address, &point));
            groups.iter().map(part).fold(Unfinished::EMPTY, Unfinished::and).finish()
        };
        let whole = hash(&[&[7, u64::MAX, 9, PRIME - 1]]);
        assert!(whole == hash(&[&[7], &[u64::MAX, 9], &[PRIME - 1]]));
        assert!(
            whole != hash(&[&[7, 9, u64::MAX, PRIME - 1]])
                && whole != hash(&[&[0, 7, u64::MAX, 9, PRIME - 1]])
        );
    }
}
