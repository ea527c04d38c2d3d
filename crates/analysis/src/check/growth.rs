//! That the peak has not grown since an earlier recording.

use vramtrace_format::{Bytes, Holding, Source};

use super::suppressions::Kind;
use super::{Allowance, Check, Culprit, Gate, Outcome, PeakChange, PeakTrend, Reason, Status};
use crate::diff::{Comparison, Side};
use crate::{HeapReport, SiteShare};

impl Gate<'_> {
    /// Why the two recordings cannot be compared.
    pub(super) fn obstacles(&self, baseline: &Gate<'_>) -> Vec<Reason> {
        let gaps = baseline.gaps().into_iter().filter_map(|outcome| match outcome.reason {
            Reason::Gap(gap) => Some(Reason::GapInBaseline(gap)),
            _ => None,
        });
        match gaps.collect::<Vec<_>>() {
            gaps if !gaps.is_empty() => gaps,
            _ if (self.report.source == Source::Simulator)
                != (baseline.report.source == Source::Simulator) =>
            {
                vec![Reason::OnlyOneIsSimulated]
            }
            _ if self.report.is_log() != baseline.report.is_log() => vec![Reason::OnlyOneIsALog],
            none => none,
        }
    }

    pub(super) fn growth(&self, baseline: &Gate<'_>, allowance: Allowance) -> Vec<Outcome> {
        let mut obstacles = self.obstacles(baseline);
        obstacles.extend(
            self.gap_in_peaks().map(Reason::Gap).or(baseline.gap_in_peaks().map(Reason::GapInBaseline)),
        );
        if !obstacles.is_empty() {
            return obstacles
                .into_iter()
                .map(|why| Outcome::new(Check::Growth, Status::Undecided, why))
                .collect();
        } else if self.report.is_log() {
            return self.growth_in_logs(baseline, allowance);
        }
        // A job with one GPU may be given another one next time.
        let only = |gate: &Gate<'_>| gate.report.gpus().count() == 1;
        let before = |gpu: &HeapReport| {
            baseline
                .report
                .gpus()
                .find(|own| own.heap.name == gpu.heap.name || (only(self) && only(baseline)))
        };
        self.report
            .gpus()
            .flat_map(|gpu| self.of_gpu_and_tensors(baseline, before(gpu), gpu, allowance))
            .collect()
    }

    /// The tensors come first, where both recordings have them.
    fn of_gpu_and_tensors(
        &self,
        baseline: &Gate<'_>,
        before: Option<&HeapReport>,
        gpu: &HeapReport,
        allowance: Allowance,
    ) -> Vec<Outcome> {
        let of_tensors = self.report.tensors_in(gpu).filter_map(|tensors| {
            // A framework's own snapshot has its tensors as the GPU's heap.
            let mut earlier = baseline.report.tensors_in(before?).chain(before);
            self.compare(
                baseline,
                Some(earlier.find(|own| own.heap.owner == tensors.heap.owner)?),
                tensors,
                allowance,
            )
        });
        let mut outcomes: Vec<_> = of_tensors.collect();
        let is_like = |memory: &&HeapReport| memory.heap.owner == gpu.heap.owner;
        let like_before =
            before.and_then(|before| baseline.report.tensors_in(before).chain([before]).find(is_like));
        if outcomes.is_empty() || like_before.is_some() {
            let whole = self.compare(baseline, like_before.or(before), gpu, allowance);
            // The lines that made the cache grow are not the ones that use more.
            let slabs = gpu.held.as_ref().map(|held| &held.open_slabs.sites);
            let is_slab = |line: &Culprit| slabs.is_some_and(|slabs| slabs.contains(&line.site.key()));
            outcomes.extend(whole.map(|mut outcome| {
                outcome.lines.retain(|line| !is_slab(line));
                outcome
            }));
        }
        outcomes
    }

    fn compare(
        &self,
        baseline: &Gate<'_>,
        before: Option<&HeapReport>,
        gpu: &HeapReport,
        allowance: Allowance,
    ) -> Option<Outcome> {
        let sides = [before.and_then(Side::at_peak).unwrap_or_default(), Side::at_peak(gpu)?];
        let peaks = Comparison::new(sides[0], sides[1]);
        let is_known = |line: &Culprit| self.suppressions.cover(Kind::Growth, Some(&line.site));
        let (known, others): (Vec<_>, Vec<_>) =
            self.maxima_that_rose(baseline, before, gpu).into_iter().partition(is_known);
        let [excused, unexcused] =
            [&known, &others].map(|lines| lines.iter().filter_map(|line| line.bytes).sum::<Bytes>());

        let allowed = allowance.above(peaks.before_bytes);
        let growth = peaks.after_bytes - peaks.before_bytes;
        let (is_over, may_hide_more) = (growth - excused > allowed, growth > allowed && unexcused > allowed);
        let (trend, lines) = match (is_over, may_hide_more) {
            (true, _) => (PeakTrend::Over, risen(&peaks).filter(|line| !is_known(line)).collect()),
            (false, true) => (PeakTrend::PerhapsOver, others),
            (false, false) => (PeakTrend::Within, Vec::new()),
        };
        let reason = Reason::PeakChange(PeakChange {
            heap: gpu.heap.name.clone(),
            before: peaks.before_bytes,
            after: peaks.after_bytes,
            change_bytes: peaks.change_bytes,
            excused,
            allowance,
            trend,
        });
        Some(Outcome::new(Check::Growth, self.status(is_over, !may_hide_more), reason).on(gpu).naming(lines))
    }

    /// A line's share of the peak changes if the peak moves. What it holds at most does not.
    pub(super) fn maxima_that_rose(
        &self,
        baseline: &Gate<'_>,
        before: Option<&HeapReport>,
        gpu: &HeapReport,
    ) -> Vec<Culprit> {
        let sides = [before, Some(gpu)].map(|memory| memory.and_then(Side::at_peak).unwrap_or_default());
        let most =
            [before.map_or(Vec::new(), |before| baseline.most_by_site(before)), self.most_by_site(gpu)];
        risen(&Comparison::new(
            Side { holders: &most[0], ..sides[0] },
            Side { holders: &most[1], ..sides[1] },
        ))
        .collect()
    }

    fn most_by_site(&self, gpu: &HeapReport) -> Vec<SiteShare> {
        let stacks = self.recording.place(gpu.place()).into_iter().flat_map(|place| &place.stacks);
        self.sites().shares(stacks.map(|stack| (stack.stack, Holding::block(stack.most))))
    }
}

fn risen(comparison: &Comparison) -> impl Iterator<Item = Culprit> {
    let changes = comparison.sites.iter().filter(|change| change.change_bytes > 0);
    changes.map(|change| Culprit {
        site: change.site.clone(),
        bytes: Some(change.after.bytes - change.before.bytes),
    })
}
