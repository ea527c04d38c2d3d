//! The place of a live block's record, and sets of such places as bits.

/// Where a block's record is, for as long as the block lives.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub(super) u32);

impl Slot {
    pub(super) const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Its word and its bit in a set of slots.
    #[inline]
    pub(super) fn bit(self) -> (usize, u64) {
        (self.index() / 64, 1 << (self.0 % 64))
    }

    pub(super) fn all_in(word: usize, bits: u64) -> impl Iterator<Item = Self> + Clone {
        let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|rest| *rest != 0).map(move |rest| Self(word as u32 * 64 + rest.trailing_zeros()))
    }
}
