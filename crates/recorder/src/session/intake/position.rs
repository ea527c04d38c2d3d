//! Places in the order of entries, and between them.

/// An entry's place in the order of the whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub(super) u64);

impl Position {
    #[inline]
    pub fn following(self) -> Self {
        Self(self.0 + 1)
    }
}

/// When a call began or returned, as far as the ring can tell without the thread taking a position.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    /// The first position that had not been taken.
    pub next: Position,
    /// A free that had returned. It tells a call that follows a free from one that overlaps it.
    pub after_free: Position,
}

impl Moment {
    pub(super) const BITS: u32 = Self::ENTRY_BITS + Self::FREE_BITS;
    const ENTRY_BITS: u32 = 23;
    const FREE_BITS: u32 = 17;
    const TOO_MANY_ENTRIES: u64 = (1 << Self::ENTRY_BITS) - 1;

    /// In `BITS` bits, given the later `position`. What does not fit makes the moment earlier.
    #[inline]
    pub(super) fn pack_before(self, position: Position) -> u64 {
        let entries = position.0.wrapping_sub(self.next.0).min(Self::TOO_MANY_ENTRIES);
        let to_free = self.next.0.wrapping_sub(self.after_free.0);
        entries << Self::FREE_BITS | if to_free >> Self::FREE_BITS == 0 { to_free } else { 0 }
    }

    #[inline]
    pub(super) fn unpack_before(position: Position, bits: u64) -> Self {
        match bits >> Self::FREE_BITS {
            Self::TOO_MANY_ENTRIES => Self::default(),
            entries => {
                let next = position.0 - entries;
                Self { next: Position(next), after_free: Position(next - bits % (1 << Self::FREE_BITS)) }
            }
        }
    }
}

#[cfg(test)]
impl From<u64> for Position {
    fn from(position: u64) -> Self {
        Self(position)
    }
}
