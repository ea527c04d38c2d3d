//! Runs all the checks that were asked for.

use std::cmp::Reverse;

use super::{Allowance, Gate, Outcome, PeakLimit, TagPeak};

pub struct Limits<'a> {
    pub peaks: &'a [PeakLimit],
    pub no_leaks: bool,
    pub growth: Option<(&'a Gate<'a>, Allowance)>,
}

impl Gate<'_> {
    /// The worst outcome first. `replay` feeds the recording again, which only a tag over its limit needs.
    pub fn check(&self, limits: &Limits<'_>, replay: impl Fn(&mut TagPeak)) -> Vec<Outcome> {
        let mut outcomes = self.gaps();
        outcomes.extend(limits.peaks.iter().flat_map(|limit| self.peak(limit, &replay)));
        if limits.no_leaks {
            outcomes.extend(self.leaks());
        }
        outcomes.extend(
            limits.growth.into_iter().flat_map(|(baseline, allowance)| self.growth(baseline, allowance)),
        );
        outcomes.sort_by_key(|outcome| Reverse(outcome.status));
        outcomes
    }
}
