//! Remembers which kernels have been launched, because the driver loads each at its first launch.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const SLOTS_LOG2: u32 = 14;
/// Once this many slots in a row are taken, a kernel goes unnoticed.
const MAX_PROBES: usize = 16;

/// A set that never locks, and takes one read to answer for a kernel that it has.
pub struct Kernels {
    slots: Box<[AtomicUsize]>,
    count: AtomicU64,
}

impl Default for Kernels {
    fn default() -> Self {
        Self { slots: (0..1 << SLOTS_LOG2).map(|_| AtomicUsize::new(0)).collect(), count: AtomicU64::new(0) }
    }
}

impl Kernels {
    /// True the first time that it is asked about a handle other than null.
    #[inline]
    pub fn is_new(&self, kernel: usize) -> bool {
        let home = ((kernel as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS_LOG2)) as usize;
        for probe in 0..MAX_PROBES {
            let slot = &self.slots[(home + probe) % (1 << SLOTS_LOG2)];
            match slot.load(Relaxed) {
                held if held == kernel => return false,
                0 => match slot.compare_exchange(0, kernel, Relaxed, Relaxed) {
                    Ok(_) => return true,
                    Err(held) if held == kernel => return false,
                    Err(_) => {}
                },
                _ => {}
            }
        }
        false
    }

    pub fn count_one(&self) {
        self.count.fetch_add(1, Release);
    }

    pub fn count(&self) -> u64 {
        self.count.load(Acquire)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_thousands_of_kernels_is_new_once() {
        let kernels = Kernels::default();
        let new = || (0..=5000).filter(|number| kernels.is_new(number * 0x130)).count();
        assert_eq!([new(), new()], [5000, 0]);
    }
}
