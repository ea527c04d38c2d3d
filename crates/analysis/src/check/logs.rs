//! The same checks on a log, which has samples of whole GPUs and no lines.

use vramtrace_format::Bytes;

use super::suppressions::Kind;
use super::{Allowance, Check, Gate, LogCheck, Outcome, Reason, Status};
use crate::LogReport;

/// Fewer cannot show that memory does not climb.
const MIN_SAMPLES: u64 = 30;
/// A log passes only if at most one sample in this many lacks the figure.
const MISSING_DIVISOR: u64 = 20;

impl Gate<'_> {
    pub(super) fn peaks_in_logs(&self, limit: Bytes) -> Vec<Outcome> {
        self.for_each_log(Check::Peak, |gpu, peak| {
            (
                self.status(peak > limit, true),
                LogCheck::Peak { peak, samples: gpu.log.memory_samples(), limit },
            )
        })
    }

    pub(super) fn climbs_in_logs(&self) -> Vec<Outcome> {
        self.for_each_log(Check::Leaks, |gpu, _| match (gpu.log.growth(), gpu.log.memory_samples()) {
            (Some(growth), _) if self.suppressions.cover(Kind::Unexplained, None) => {
                (Status::Suppressed, LogCheck::Climbs(growth))
            }
            (Some(growth), _) => (Status::Failed, LogCheck::Climbs(growth)),
            (None, samples @ ..MIN_SAMPLES) => (Status::Undecided, LogCheck::TooFewSamples(samples)),
            (None, _) => (self.status(false, true), LogCheck::Flat),
        })
    }

    pub(super) fn growth_in_logs(&self, baseline: &Gate<'_>, allowance: Allowance) -> Vec<Outcome> {
        self.for_each_log(Check::Growth, |gpu, peak| {
            match baseline.report.log_like(gpu, self.report).and_then(|own| own.log.peak()) {
                Some(before) => {
                    let is_over = peak - before > allowance.above(before);
                    (self.status(is_over, true), LogCheck::Change { peak, before, allowance, is_over })
                }
                None => (Status::Undecided, LogCheck::NotInBaseline),
            }
        })
    }

    /// `judge` gets a GPU with its peak.
    fn for_each_log(
        &self,
        check: Check,
        judge: impl Fn(&LogReport, Bytes) -> (Status, LogCheck),
    ) -> Vec<Outcome> {
        let outcome = |gpu: &LogReport| {
            let (log, index) = (&gpu.log, gpu.device.index);
            let (status, result) =
                log.peak().map_or((Status::Undecided, LogCheck::NoFigure), |peak| judge(gpu, peak));
            let missing_samples = Some(log.samples_without_memory())
                .filter(|missing| status == Status::Passed && *missing > log.samples / MISSING_DIVISOR);
            let status = missing_samples.map_or(status, |_| Status::Undecided);
            let reason = Reason::Log { track: log.memory_track(), gpu: index, result, missing_samples };
            Outcome { device: Some(index), ..Outcome::new(check, status, reason) }
        };
        self.report.logs.iter().map(outcome).collect()
    }
}
