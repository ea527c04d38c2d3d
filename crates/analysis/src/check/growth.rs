//! That the peak has not grown since an earlier recording.

use std::fmt;

use vramtrace_format::words::{bytes, signed_bytes};
use vramtrace_format::{Bytes, Source};

use super::suppressions::Kind;
use super::{Check, Culprit, Gate, Outcome, Status};
use crate::findings::name;
use crate::{Comparison, MemoryReport, Side, SiteChange};

/// How far above the baseline a peak may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    Bytes(Bytes),
    Percent(f64),
}

impl fmt::Display for Allowance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(size) => formatter.write_str(&bytes(*size)),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}

impl Gate<'_> {
    pub fn growth(&self, baseline: &Gate<'_>, allowance: Allowance) -> Vec<Outcome> {
        let undecided = |text: String| Outcome::new(Check::Growth, Status::Undecided, text);
        let doubts: Vec<_> = baseline
            .evidence()
            .iter()
            .map(|doubt| undecided(format!("In the baseline: {}", doubt.text)))
            .collect();
        if !doubts.is_empty() {
            return doubts;
        }
        if (self.report.source == Source::Simulator) != (baseline.report.source == Source::Simulator) {
            return vec![undecided(
                "One recording is simulated and the other is not, so their peaks do not compare.".to_owned(),
            )];
        }
        // A job with one GPU may be given another one next time.
        let only = |gate: &Gate<'_>| gate.report.gpus().count() == 1;
        let before = |gpu: &MemoryReport| {
            baseline.report.gpus().find(|own| own.place == gpu.place || (only(self) && only(baseline)))
        };
        self.report.gpus().filter_map(|gpu| self.compare(before(gpu), gpu, allowance)).collect()
    }

    fn compare(
        &self,
        before: Option<&MemoryReport>,
        gpu: &MemoryReport,
        allowance: Allowance,
    ) -> Option<Outcome> {
        let comparison =
            Comparison::new(before.and_then(Side::at_peak).unwrap_or_default(), Side::at_peak(gpu)?);
        let risen = comparison.sites.iter().filter(|change| change.change_bytes > 0);
        let (known, risen): (Vec<_>, Vec<_>) =
            risen.partition(|change| self.suppressions.cover(Kind::Growth, Some(&change.site)));
        let gain = |change: &&SiteChange| change.after.bytes - change.before.bytes;
        let excused: Bytes = known.iter().map(gain).sum();
        let allowed = match allowance {
            Allowance::Bytes(size) => size,
            Allowance::Percent(percent) => Bytes((comparison.before_bytes.0 as f64 * percent / 100.0) as u64),
        };
        let is_over = comparison.after_bytes - excused > comparison.before_bytes + allowed;
        let text = format!(
            "The peak on {} went from {} to {} ({}{}), {} the {allowance} allowed.",
            name(gpu),
            bytes(comparison.before_bytes),
            bytes(comparison.after_bytes),
            signed_bytes(comparison.change_bytes),
            if excused.0 > 0 {
                format!(", with {} at suppressed lines", bytes(excused))
            } else {
                String::new()
            },
            if is_over { "more than" } else { "within" },
        );
        let lines = risen
            .iter()
            .filter(|_| is_over)
            .map(|change| Culprit { site: change.site.clone(), bytes: Some(gain(change)) });
        Some(Outcome::new(Check::Growth, self.status(is_over, true), text).on(gpu).naming(lines))
    }
}
