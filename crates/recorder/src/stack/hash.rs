//! Names a list of return addresses by one number.
//!
//! The list is taken as a polynomial, and evaluated at a random point modulo a prime. Two stacks of
//! up to 512 frames then agree with a chance of 2⁻⁵², whatever their addresses, and the part of a few frames
//! can be worked out beforehand.

use std::hash::{BuildHasher, RandomState};

const PRIME: u64 = (1 << 61) - 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackHash(u64);

/// What some frames do to the hash of those before them.
#[derive(Clone, Copy, Default)]
pub struct Part {
    factor: u64,
    sum: u64,
}

pub struct Point(u64);

impl Default for Point {
    fn default() -> Self {
        Self(RandomState::new().hash_one(()) % PRIME)
    }
}

impl StackHash {
    pub const EMPTY: Self = Self(1);

    #[inline]
    pub fn and(self, part: Part) -> Self {
        Self(multiply_add(self.0, part.factor, part.sum))
    }
}

impl Part {
    pub const EMPTY: Self = Self { factor: 1, sum: 0 };

    pub fn and(self, address: u64, point: &Point) -> Self {
        Self {
            factor: multiply_add(self.factor, point.0, 0),
            sum: multiply_add(self.sum, point.0, address % PRIME),
        }
    }
}

/// All three are below the prime, and so is the result.
#[inline]
fn multiply_add(first: u64, second: u64, addend: u64) -> u64 {
    let whole = u128::from(first) * u128::from(second) + u128::from(addend);
    let folded = (whole as u64 & PRIME) + (whole >> 61) as u64;
    folded.min(folded.wrapping_sub(PRIME))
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
            groups.iter().map(part).fold(StackHash::EMPTY, StackHash::and)
        };
        let whole = hash(&[&[7, u64::MAX, 9, PRIME - 1]]);
        assert!(whole == hash(&[&[7], &[u64::MAX, 9], &[PRIME - 1]]));
        assert!(
            whole != hash(&[&[7, 9, u64::MAX, PRIME - 1]])
                && whole != hash(&[&[0, 7, u64::MAX, 9, PRIME - 1]])
        );
    }
}
