//! The time of an event, for less than the kernel's clock costs.
//!
//! Each thread asks the kernel about every 50 µs, and counts the CPU's ticks in between. It trusts the
//! ticks only while they have twice in a row come at the same rate.

use std::cell::Cell;

use vramtrace_format::Nanos;

use crate::os;

const TICKS_BETWEEN_READINGS: u64 = 1 << 17;
/// A reading that took longer was interrupted.
const MAX_TICKS_OF_A_READING: u64 = 1 << 11;
/// Two rates are the same within one part in this many.
const RATE_TOLERANCE: u64 = 128;
const FRACTION_BITS: u32 = 24;

#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    time: Nanos,
    /// In nanoseconds a tick, as a fixed-point number, since the reading before.
    rate: u64,
    /// For how many ticks that rate may be used.
    good_for_ticks: u64,
}

thread_local! {
    static LATEST: Cell<Reading> = const { Cell::new(Reading { ticks: 0, time: Nanos(0), rate: 0, good_for_ticks: 0 }) };
}

/// [`os::since_boot`], to within a microsecond.
#[inline]
pub fn since_boot() -> Nanos {
    let Some(ticks) = os::cpu_ticks() else { return os::since_boot() };
    LATEST.get().time_at(ticks).unwrap_or_else(|| ask_the_kernel(ticks))
}

#[inline(never)]
fn ask_the_kernel(ticks: u64) -> Nanos {
    let (time, latest) = (os::since_boot(), LATEST.get());
    let is_due = ticks.wrapping_sub(latest.ticks) >= TICKS_BETWEEN_READINGS;
    if is_due && os::cpu_ticks().is_some_and(|after| after.wrapping_sub(ticks) < MAX_TICKS_OF_A_READING) {
        LATEST.set(latest.followed_by(ticks, time));
    }
    time
}

impl Reading {
    #[inline]
    fn time_at(self, ticks: u64) -> Option<Nanos> {
        let elapsed = ticks.wrapping_sub(self.ticks);
        (elapsed < self.good_for_ticks)
            .then(|| Nanos(self.time.0 + (elapsed.wrapping_mul(self.rate) >> FRACTION_BITS)))
    }

    fn followed_by(self, ticks: u64, time: Nanos) -> Self {
        let per_tick = (time - self.time).0 as f64 / ticks.wrapping_sub(self.ticks) as f64;
        let rate = (per_tick * f64::from(1 << FRACTION_BITS)) as u64;
        // A counter as slow as that would stretch the time between two readings.
        let is_steady = rate.abs_diff(self.rate) < rate / RATE_TOLERANCE && per_tick < 1.0;
        Self { ticks, time, rate, good_for_ticks: if is_steady { TICKS_BETWEEN_READINGS } else { 0 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_count_only_while_their_rate_is_steady() {
        let at = |before: Reading, ticks, nanos| before.followed_by(ticks, Nanos(nanos));
        let first = at(Reading::default(), 1_000_000, 7_000_000);
        let second = at(first, 1_400_000, 7_100_000);
        assert_eq!(second.time_at(1_400_400), None);
        let third = at(second, 1_800_000, 7_200_000);
        assert_eq!(third.time_at(1_800_400), Some(Nanos(7_200_100)));
        // Too long after, on a core whose counter is behind, and after a suspension.
        assert_eq!([2_000_000, 1_799_000].map(|ticks| third.time_at(ticks)), [None; 2]);
        assert_eq!(at(third, 2_200_000, 9_000_000_000).time_at(2_200_400), None);
    }

    #[test]
    fn the_time_lies_between_two_of_the_kernels() {
        const MICROSECOND: u64 = 1000;
        for _ in 0..200_000 {
            let (before, time, after) = (os::since_boot(), since_boot(), os::since_boot());
            assert!(
                (before.0 - MICROSECOND..after.0 + MICROSECOND).contains(&time.0),
                "{before:?} {time:?} {after:?}"
            );
        }
    }
}
