//! Finds a steady climb in sampled figures. It works on medians, so that a sample which caught
//! the program between two states is never taken for a change.

use vramtrace_format::Nanos;

const MIN_SAMPLES: usize = 8;
/// Where a climb is looked for from: after warm-up, and late in the run.
const STARTING_SHARES: [f64; 2] = [0.15, 0.6];
/// Each quarter must bring at least this share of the whole rise.
const MIN_QUARTER_SHARE: f64 = 0.1;

/// A figure was flat if it rose by less than this share of a climb beside it.
pub const FLAT_SHARE: f64 = 0.25;

/// Samples over which a figure climbed.
pub struct Climb<'a, T> {
    pub samples: &'a [T],
    pub bytes_per_second: f64,
}

impl<T> Climb<'_, T> {
    /// The [`rise`] of any figure of the samples.
    pub fn rise(&self, figure: impl Fn(&T) -> f64) -> f64 {
        rise(self.samples, figure)
    }
}

/// How far a figure rose, from the first quarter of the samples to the last.
pub fn rise<T>(samples: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    outer_quarters(samples).map_or(0.0, |(early, late)| median(late, &figure) - median(early, &figure))
}

/// All but the first third, in which a single rise means nothing.
pub fn after_warm_up<T>(samples: &[T]) -> &[T] {
    &samples[samples.len() / 3..]
}

/// A climb of at least `min_rise` that lasted until the last sample, or until `busy_until`, after
/// which the program sat idle.
pub fn climb<T>(
    samples: &[T],
    time: impl Fn(&T) -> Nanos,
    figure: impl Fn(&T) -> f64,
    min_rise: f64,
    busy_until: Nanos,
) -> Option<Climb<'_, T>> {
    let while_busy = &samples[..samples.partition_point(|sample| time(sample) <= busy_until)];
    let spans = STARTING_SHARES.into_iter().flat_map(|share| {
        [samples, while_busy].map(|samples| &samples[(samples.len() as f64 * share) as usize..])
    });
    spans.filter(|samples| samples.len() >= MIN_SAMPLES).find_map(|samples| {
        let quarter = |index: usize| &samples[samples.len() * index / 4..samples.len() * (index + 1) / 4];
        let levels = [0, 1, 2, 3].map(|index| median(quarter(index), &figure));
        let rise = levels[3] - levels[0];
        let seconds = [3, 0].map(|index| median(quarter(index), |sample| time(sample).as_seconds()));
        let is_steady = levels.windows(2).all(|pair| pair[1] - pair[0] >= MIN_QUARTER_SHARE * rise);
        (rise >= min_rise && is_steady && seconds[0] > seconds[1])
            .then(|| Climb { samples, bytes_per_second: rise / (seconds[0] - seconds[1]) })
    })
}

/// The first and the last quarter, if there are enough samples to have them.
pub fn outer_quarters<T>(samples: &[T]) -> Option<(&[T], &[T])> {
    let length = Some(samples.len() / 4).filter(|length| *length > 0)?;
    Some((&samples[..length], &samples[samples.len() - length..]))
}

pub fn median<T>(samples: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    let mut values: Vec<_> = samples.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(figure: fn(u64) -> u64) -> Option<f64> {
        let seconds: Vec<_> = (0..100).collect();
        let found = climb(
            &seconds,
            |second| Nanos(second * 1_000_000_000),
            |second| figure(*second) as f64,
            10.0,
            Nanos(u64::MAX),
        );
        found.map(|climb| climb.bytes_per_second)
    }

    #[test]
    fn a_ramp_climbs_and_steps_and_spikes_do_not() {
        assert_eq!(rate(|second| 3 * second), Some(3.0));
        assert_eq!(rate(|second| 3 * second.saturating_sub(60)), Some(3.0));
        assert_eq!(rate(|second| if second > 70 { 1000 } else { 0 }), None);
        assert_eq!(rate(|second| if second % 5 == 0 { 1000 * second } else { 0 }), None);
        assert_eq!(rate(|second| 3 * second.min(30)), None);
    }
}
