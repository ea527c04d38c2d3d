//! The same checks on a log, which has samples of whole GPUs and no lines.

use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, counted};

use super::peak::{beside, exactly};
use super::suppressions::Kind;
use super::{Allowance, Check, Gate, Outcome, Status};
use crate::LogReport;
use crate::log::Track;

/// Fewer cannot show that memory does not climb.
const MIN_SAMPLES: u64 = 30;
/// A log passes only if at most one sample in this many lacks the figure.
const MISSING_DIVISOR: u64 = 20;

impl Gate<'_> {
    pub(super) fn peaks_in_logs(&self, limit: Bytes) -> Vec<Outcome> {
        self.for_each_log(Check::Peak, |gpu, peak| {
            let text = format!(
                "peaked at {} in {}, {}.",
                exactly(peak),
                counted(samples(gpu), "sample"),
                beside(peak, limit)
            );
            (self.status(peak > limit, true), text)
        })
    }

    pub(super) fn climbs_in_logs(&self) -> Vec<Outcome> {
        self.for_each_log(Check::Leaks, |gpu, _| match gpu.log.growth() {
            Some(growth) if self.suppressions.cover(Kind::Unexplained, None) => {
                (Status::Suppressed, growth.spell(gpu.clock))
            }
            Some(growth) => (Status::Failed, growth.spell(gpu.clock)),
            None if samples(gpu) < MIN_SAMPLES => (
                Status::Undecided,
                format!("has {}, too few to show a climb.", counted(samples(gpu), "sample")),
            ),
            None => (
                self.status(false, true),
                "does not climb. A leak inside a pool would not show yet.".to_owned(),
            ),
        })
    }

    pub(super) fn growth_in_logs(&self, baseline: &Gate<'_>, allowance: Allowance) -> Vec<Outcome> {
        self.for_each_log(Check::Growth, |gpu, peak| {
            match baseline.report.log_like(gpu, self.report).and_then(|own| own.log.peak()) {
                Some(before) => {
                    let is_over = peak - before > allowance.above(before);
                    let verdict = if is_over { "more than" } else { "within" };
                    let text = format!(
                        "peaked at {} against {} before, {verdict} the {allowance} allowed.",
                        bytes(peak),
                        bytes(before)
                    );
                    (self.status(is_over, true), text)
                }
                None => (Status::Undecided, "is not in the baseline.".to_owned()),
            }
        })
    }

    /// `judge` gets a GPU with its peak, and finishes a sentence about its memory.
    fn for_each_log(
        &self,
        check: Check,
        judge: impl Fn(&LogReport, Bytes) -> (Status, String),
    ) -> Vec<Outcome> {
        let outcome = |gpu: &LogReport| {
            let (status, rest) = gpu
                .log
                .peak()
                .map_or((Status::Undecided, "is not in the log.".to_owned()), |peak| judge(gpu, peak));
            let missing =
                if gpu.log.spread(Track::Processes).is_some() { 0 } else { gpu.log.samples - samples(gpu) };
            let (status, rest) = match status {
                Status::Passed if missing > gpu.log.samples / MISSING_DIVISOR => {
                    (Status::Undecided, format!("{rest} But {} had no figure.", counted(missing, "sample")))
                }
                _ => (status, rest),
            };
            let text = format!("The {} on GPU {} {rest}", gpu.log.memory_track().label(), gpu.device.index.0);
            Outcome { device: Some(gpu.device.index), ..Outcome::new(check, status, text) }
        };
        self.report.logs.iter().map(outcome).collect()
    }
}

fn samples(gpu: &LogReport) -> u64 {
    gpu.log.spread(gpu.log.memory_track()).map_or(0, |spread| spread.samples)
}
