//! Hands out address ranges, lowest first, so that freed addresses come back at once.

use std::collections::BTreeMap;

/// The free ranges: from start to length.
#[derive(Default)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn new(start: u64, length: u64) -> Self {
        Self(BTreeMap::from([(start, length)]))
    }

    pub fn take(&mut self, length: u64) -> Option<u64> {
        let (&start, &available) = self.0.iter().find(|(_, available)| **available >= length)?;
        self.0.remove(&start);
        if available > length {
            self.0.insert(start + length, available - length);
        }
        Some(start)
    }

    pub fn give_back(&mut self, start: u64, length: u64) {
        let length = length + self.0.remove(&(start + length)).unwrap_or(0);
        match self.0.range_mut(..start).next_back() {
            Some((before, extent)) if before + *extent == start => *extent += length,
            _ => _ = self.0.insert(start, length),
        }
    }

    pub fn is_free(&self, start: u64, length: u64) -> bool {
        self.0.get(&start) == Some(&length)
    }
}
