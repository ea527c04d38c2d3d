//! A recording that has been read, as far as it goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramtrace_format::{
    Clock, Coverage, DeviceIndex, Framework, Nanos, Place, PlaceSummary, Process, Provenance, Source,
    StackId, State, Summary,
};
use vramtrace_sites::Catalog;

use super::{Flaw, Heap, MissingMoment, Moment, Occurrence, UseLog, When, WhyMissing};
use crate::log::Logs;

/// When a recording began by the wall clock, in Unix nanoseconds, and how long it is.
pub type Extent = (u64, Nanos);

pub struct Recording {
    pub source: Source,
    /// `None` for a snapshot of vramtrace's own.
    pub provenance: Option<Provenance>,
    pub process: Option<Process>,
    pub catalog: Catalog,
    pub summary: Summary,
    pub coverage: Coverage,
    /// How much of the run the figures cover.
    pub duration: Nanos,
    pub flaws: Vec<Flaw>,
    /// The states that were asked for, in that order, as far as the recording has them.
    pub moments: Vec<(When, State)>,
    /// The events until then have rolled off. The figures still cover them.
    pub detail_from: Option<Nanos>,
    /// Empty unless it is a log of whole GPUs.
    pub logs: Logs,
    /// The stacks that are known to have allocated slabs for a framework whose hook then stood down.
    pub unfollowed_slabs: BTreeMap<StackId, Framework>,
    /// `None` unless it was recorded with uses.
    pub uses: Option<Arc<UseLog>>,
}

impl Recording {
    pub fn clock(&self) -> Clock {
        self.coverage.clock
    }

    /// Whether the process had blocks that the recording knows neither the lines nor the addresses of.
    pub fn is_joined(&self) -> bool {
        self.flaws.contains(&Flaw::Joined)
    }

    pub fn heap(&self, place: Place) -> Heap {
        Heap::new(place, &self.catalog, &self.coverage, &self.summary)
    }

    /// When it began, if the file says so.
    pub fn started_unix_ns(&self) -> Option<u64> {
        self.process.as_ref().map(|process| process.started_unix_ns).filter(|start| *start > 0)
    }

    pub fn extent(&self) -> Option<Extent> {
        Some((self.started_unix_ns()?, self.duration))
    }

    /// Puts its times on the clock of a job that began `offset` before it.
    pub fn align(&mut self, offset: Option<Nanos>) {
        self.coverage.clock = offset.map_or(self.coverage.clock, |offset| Clock::Time { offset });
    }

    /// Fails unless the replay found `when`.
    pub fn require(&self, when: &When) -> Result<(), MissingMoment> {
        let why = match when {
            When::Time { at: Nanos(1..), has_unit: true } if !self.clock().is_time() => WhyMissing::NoTimes,
            _ if self.state_at(when).is_some() => return Ok(()),
            When::Time { at, .. } if *at > self.duration => WhyMissing::AfterEnd { end: self.duration },
            When::Time { at, .. } => match self.detail_from.filter(|until| at < until) {
                Some(until) => WhyMissing::RolledOff { until },
                None => WhyMissing::EventsLost { around: *at },
            },
            When::Mark(name, occurrence) => self.why_no_mark(name.clone(), *occurrence),
        };
        Err(MissingMoment { clock: self.clock(), why })
    }

    /// The peak is that of `gpu`, or else of the GPU with the highest.
    pub fn time_of(&self, moment: &Moment, gpu: Option<DeviceIndex>) -> Option<Nanos> {
        let is_wanted = |index: DeviceIndex| gpu.is_none_or(|wanted| wanted == index);
        match moment {
            Moment::End => Some(self.duration),
            Moment::At(when) => self.state_at(when).map(|state| state.time),
            Moment::Peak => {
                let has_tensors = |index| self.tensors().any(|(own, _)| own == index);
                let recorded = self.tensors().chain(self.gpus().filter(|(index, _)| !has_tensors(*index)));
                let recorded = recorded.filter(|(index, _)| is_wanted(*index));
                let logged = self.logs.iter().filter(|(index, _)| is_wanted(**index));
                let peaks = recorded
                    .map(|(_, place)| (place.peak.bytes, place.peak_time))
                    .chain(logged.filter_map(|(_, log)| log.peak().zip(log.peak_time())));
                peaks.max().map(|(_, time)| time)
            }
        }
    }

    pub(crate) fn place(&self, place: Place) -> Option<&PlaceSummary> {
        self.summary.places.iter().find(|summary| summary.place == place)
    }

    /// The outermost heap on each GPU.
    pub(crate) fn gpus(&self) -> impl Iterator<Item = (DeviceIndex, &PlaceSummary)> {
        self.summary.places.iter().filter_map(|place| Some((self.heap(place.place).gpu()?, place)))
    }

    /// The frameworks' heaps inside those.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = (DeviceIndex, &PlaceSummary)> {
        self.summary.places.iter().filter_map(|place| {
            Some((Some(self.heap(place.place)).filter(Heap::has_tensors_in_slabs)?.device?, place))
        })
    }

    /// Whether the driver's blocks from this stack are slabs whose tensors the recording has.
    pub fn is_open_slab(&self, place: Place, stack: StackId) -> bool {
        let mut slabs = self.summary.places.iter().filter_map(|heap| heap.slabs.as_ref());
        matches!(place, Place::Device(_)) && slabs.any(|slabs| slabs.stacks.binary_search(&stack).is_ok())
    }

    /// The time of the last allocation, in any heap.
    pub(crate) fn busy_until(&self) -> Nanos {
        let stacks = self.summary.places.iter().flat_map(|place| &place.stacks);
        stacks.map(|stack| stack.last_allocation).max().unwrap_or_default()
    }

    fn state_at(&self, when: &When) -> Option<&State> {
        self.moments.iter().find(|(found, _)| found == when).map(|(_, state)| state)
    }

    fn why_no_mark(&self, name: String, occurrence: Occurrence) -> WhyMissing {
        let counts = &self.summary.mark_counts;
        match (counts.of(&name).map(|marked| marked.count), occurrence) {
            (Some(Some(count)), Occurrence::Nth(number)) if number > count => {
                WhyMissing::TooFewMarks { name, count }
            }
            (Some(_), _) => WhyMissing::MarkNotKept { name },
            (None, _) => WhyMissing::NoSuchMark {
                name,
                known: counts.names.iter().map(|marked| marked.name.clone()).collect(),
            },
        }
    }
}
