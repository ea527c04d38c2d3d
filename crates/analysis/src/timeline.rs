//! Live bytes over the run, at the resolution of whatever draws them.

use vramtrace_format::{Bytes, History, Nanos};

#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub(crate) history: History,
    pub(crate) duration: Nanos,
}

impl Timeline {
    /// The highest level in the buckets that a span touches. `None` after the end of the run.
    pub fn high(&self, from: Nanos, to: Nanos) -> Option<Bytes> {
        let History { width_log2, buckets } = &self.history;
        let bucket_at = |time: Nanos| {
            time.0.checked_shr((*width_log2).into()).unwrap_or(0).min(buckets.len() as u64) as usize
        };
        let touched =
            buckets.get(bucket_at(from)..(bucket_at(to) + 1).min(buckets.len())).unwrap_or_default();
        let high =
            touched.iter().map(|bucket| bucket.high).max().or(buckets.last().map(|bucket| bucket.last));
        high.filter(|_| from <= self.duration)
    }

    /// The highest level in each of `count` equal spans of the run, so that no spike is lost.
    pub fn highs(&self, count: usize) -> Vec<Bytes> {
        let History { width_log2, buckets } = &self.history;
        let bucket_at = |column: usize| {
            let time = u128::from(self.duration.0) * column as u128 / count as u128;
            time.checked_shr((*width_log2).into()).unwrap_or(0).min(buckets.len() as u128) as usize
        };
        let final_level = buckets.last().map_or(Bytes(0), |bucket| bucket.last);
        let high = |column: usize| {
            let start = bucket_at(column);
            let end = if column + 1 == count { buckets.len() } else { bucket_at(column + 1).max(start + 1) };
            let within = buckets.get(start..end).unwrap_or_default();
            within.iter().map(|bucket| bucket.high).max().unwrap_or(final_level)
        };
        (0..count).map(high).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_shows_once_and_the_last_level_runs_on_to_the_end() {
        let mut buckets = vec![[Bytes(1); 3].into(); 500];
        buckets[260] = [Bytes(1), Bytes(9), Bytes(1)].into();
        let timeline = Timeline { history: History { width_log2: 0, buckets }, duration: Nanos(1000) };
        assert_eq!(timeline.highs(4), [1, 9, 1, 1].map(Bytes));
    }
}
