//! That the peak has not grown since an earlier recording.

use std::fmt;

use vramtrace_format::{Bytes, Holding, Source};
use vramtrace_text::words::{bytes, signed_bytes};

use super::suppressions::Kind;
use super::{Check, Culprit, Gate, Outcome, Status};
use crate::findings::name;
use crate::site_index::SiteIndex;
use crate::{Comparison, MemoryReport, Side, SiteShare};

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

impl Allowance {
    pub(super) fn above(self, baseline: Bytes) -> Bytes {
        match self {
            Self::Bytes(size) => size,
            Self::Percent(percent) => Bytes((baseline.0 as f64 * percent / 100.0) as u64),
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
        match [self, baseline].map(|gate| gate.report.logs.is_empty()) {
            [true, true] => {}
            [false, false] => return self.growth_in_logs(baseline, allowance),
            _ => {
                return vec![undecided(
                    "One is a log of whole GPUs and the other is not, so their peaks do not compare."
                        .to_owned(),
                )];
            }
        }
        // A job with one GPU may be given another one next time.
        let only = |gate: &Gate<'_>| gate.report.gpus().count() == 1;
        let before = |gpu: &MemoryReport| {
            baseline.report.gpus().find(|own| own.place == gpu.place || (only(self) && only(baseline)))
        };
        self.report.gpus().filter_map(|gpu| self.compare(baseline, before(gpu), gpu, allowance)).collect()
    }

    fn compare(
        &self,
        baseline: &Gate<'_>,
        before: Option<&MemoryReport>,
        gpu: &MemoryReport,
        allowance: Allowance,
    ) -> Option<Outcome> {
        let sides = [before.and_then(Side::at_peak).unwrap_or_default(), Side::at_peak(gpu)?];
        let peaks = Comparison::new(sides[0], sides[1]);
        // A line's share of the peak changes if the peak moves. What it holds at most does not.
        let most =
            [before.map_or(Vec::new(), |before| baseline.most_by_site(before)), self.most_by_site(gpu)];
        let maxima =
            Comparison::new(Side { holders: &most[0], ..sides[0] }, Side { holders: &most[1], ..sides[1] });
        let is_known = |line: &Culprit| self.suppressions.cover(Kind::Growth, Some(&line.site));
        let (known, others): (Vec<_>, Vec<_>) = risen(&maxima).partition(is_known);
        let [excused, unexcused] =
            [&known, &others].map(|lines| lines.iter().filter_map(|line| line.bytes).sum::<Bytes>());

        let allowed = allowance.above(peaks.before_bytes);
        let growth = peaks.after_bytes - peaks.before_bytes;
        let (is_over, may_hide_more) = (growth - excused > allowed, growth > allowed && unexcused > allowed);
        let (verdict, lines) = match (is_over, may_hide_more) {
            (true, _) => ("more than", risen(&peaks).filter(|line| !is_known(line)).collect()),
            (false, true) => ("but other lines grew too, perhaps by more than", others),
            (false, false) => ("within", Vec::new()),
        };
        let text = format!(
            "The peak on {} went from {} to {} ({}{}), {verdict} the {allowance} allowed.",
            name(gpu),
            bytes(peaks.before_bytes),
            bytes(peaks.after_bytes),
            signed_bytes(peaks.change_bytes),
            if excused.0 > 0 {
                format!(", with {} at suppressed lines", bytes(excused))
            } else {
                String::new()
            },
        );
        Some(Outcome::new(Check::Growth, self.status(is_over, !may_hide_more), text).on(gpu).naming(lines))
    }

    fn most_by_site(&self, gpu: &MemoryReport) -> Vec<SiteShare> {
        let places = self.recording.summary.places.iter().filter(|place| place.place == gpu.place);
        let stacks =
            places.flat_map(|place| &place.stacks).map(|stack| (stack.stack, Holding::block(stack.most)));
        SiteIndex::new(&self.recording.catalog, self.rules).shares(stacks)
    }
}

fn risen(comparison: &Comparison) -> impl Iterator<Item = Culprit> {
    let changes = comparison.sites.iter().filter(|change| change.change_bytes > 0);
    changes.map(|change| Culprit {
        site: change.site.clone(),
        bytes: Some(change.after.bytes - change.before.bytes),
    })
}
