//! Runs all the checks that were asked for.

use std::cmp::Reverse;

use super::{Allowance, Check, Gate, Outcome, PeakLimit, Reason, Status, StepLimit, TagPeak};

pub struct Limits<'a> {
    pub peaks: &'a [PeakLimit],
    pub no_leaks: bool,
    pub growth: Option<(&'a Gate<'a>, Allowance)>,
    pub step_peaks: &'a [StepLimit],
    /// Against the baseline of `growth`.
    pub step_growth: Option<Allowance>,
}

impl Gate<'_> {
    /// The worst outcome first. `replay` feeds the recording again, which only a tag over its limit needs.
    pub fn check(&self, limits: &Limits<'_>, replay: impl Fn(&mut TagPeak)) -> Vec<Outcome> {
        let mut outcomes = self.gaps();
        let in_peaks = self.gap_in_peaks().filter(|_| !limits.peaks.is_empty());
        outcomes
            .extend(in_peaks.map(|gap| Outcome::new(Check::Recording, Status::Undecided, Reason::Gap(gap))));
        outcomes.extend(limits.peaks.iter().flat_map(|limit| self.peak(limit, &replay)));
        if limits.no_leaks {
            outcomes.extend(self.leaks());
        }
        outcomes.extend(
            limits.growth.into_iter().flat_map(|(baseline, allowance)| self.growth(baseline, allowance)),
        );
        outcomes.extend(limits.step_peaks.iter().flat_map(|limit| self.step_peak(limit)));
        if let Some(((baseline, _), allowance)) = limits.growth.zip(limits.step_growth) {
            outcomes.extend(self.step_growth(baseline, allowance));
        }
        outcomes.sort_by_key(|outcome| Reverse(outcome.status));
        outcomes
    }
}
