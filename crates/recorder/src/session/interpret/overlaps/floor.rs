//! The least that a heap's peak can have been: a free that was set aside counts from when it began.

use crate::session::intake::Position;

/// The frees that are set aside divide the run into stretches, each with its highest level.
#[derive(Default)]
pub struct Floor {
    /// Each free, and the highest level in the stretch before it.
    earlier: Vec<(Position, u64)>,
    latest: u64,
}

impl Floor {
    /// A free that is still in the driver counts as not having happened.
    pub fn highest(&self) -> u64 {
        self.earlier.iter().map(|(_, level)| *level).fold(self.latest, u64::max)
    }

    #[inline]
    pub fn reach(&mut self, level: u64) {
        self.latest = self.latest.max(level);
    }

    pub fn set_aside(&mut self, begun: Position) {
        self.earlier.push((begun, std::mem::take(&mut self.latest)));
    }

    pub fn free_since(&mut self, begun: Position, size: u64) {
        self.levels_since(begun).for_each(|level| *level = level.saturating_sub(size));
    }

    pub fn returned(&mut self, begun: Position) {
        if let Some(index) = self.earlier.iter().position(|(position, _)| *position == begun) {
            let (_, before) = self.earlier.remove(index);
            self.levels_since(begun).take(1).for_each(|level| *level = before.max(*level));
        }
    }

    fn levels_since(&mut self, begun: Position) -> impl Iterator<Item = &mut u64> {
        let later = self.earlier.iter_mut().filter(move |(position, _)| *position > begun);
        later.map(|(_, level)| level).chain([&mut self.latest])
    }
}
