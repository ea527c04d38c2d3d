//! The figures of a recording, by device and by site. The field names are the JSON's.

use std::collections::BTreeMap;

use serde::Serialize;
use vramtrace_format::{
    Bytes, Cache, Clock, Device, DeviceIndex, Failures, Holding, HostSample, ImportedDevice, Nanos,
    ObjectKind, Place, PlaceSummary, Reading, Source, StackSummary, State, TagSummary,
};
use vramtrace_text::ClockWords;

use crate::log::DeviceLog;
use crate::site_index::SiteIndex;
use crate::{
    CudaError, Finding, Flaw, Ledger, OutOfMemoryReport, OwnershipRules, Recording, Site, SiteShare,
    StackLine, StepReport, TagReport, TagShare, Timeline, Verdicts, When, findings, shortage, steps, tags,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub source: Source,
    pub complete: bool,
    pub flaws: Vec<Flaw>,
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub started_unix_ns: Option<u64>,
    pub duration_seconds: f64,
    #[serde(skip)]
    pub clock: Clock,
    /// What kind of file it is, if another tool's.
    pub imported_from: Option<&'static str>,
    /// What was assumed or left out in reading such a file.
    pub notes: Vec<String>,
    /// The cap that it was recorded under.
    pub max_size_bytes: Option<Bytes>,
    /// The events until then have rolled off. The figures still cover them.
    pub detail_from_seconds: Option<f64>,
    pub marks: Vec<MarkReport>,
    /// The first `cuInit` that failed.
    pub init_failure: Option<FailedCalls>,
    /// What the command under `record` exited with, if that was not zero.
    pub exit_code: Option<i32>,
    /// Why NVML gave no readings.
    pub nvml_error: Option<String>,
    /// Most of the bytes allocated are at sites without a line number.
    pub lacks_lines: bool,
    pub objects: Vec<ObjectReport>,
    pub host: Option<HostReport>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    /// The last has no index if some calls had no device.
    #[serde(skip)]
    pub devices: Vec<MemoryReport>,
    #[serde(skip)]
    pub pinned_host: Option<MemoryReport>,
    /// Other processes' memory that this one has mapped.
    #[serde(skip)]
    pub imported: Option<MemoryReport>,
    /// The blocks inside slabs. A capacity is that of the slabs.
    #[serde(skip)]
    pub sub_allocators: Vec<MemoryReport>,
    /// A monitor's log has these in place of all the others.
    #[serde(skip)]
    pub logs: Vec<LogReport>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogReport {
    pub device: Device,
    pub log: DeviceLog,
    pub clock: Clock,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MarkReport {
    pub name: String,
    pub count: u64,
    pub first_seconds: f64,
    pub last_seconds: f64,
}

/// One device, or another place that holds memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MemoryReport {
    #[serde(skip)]
    pub place: Place,
    #[serde(skip)]
    pub clock: Clock,
    pub index: Option<DeviceIndex>,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub capacity_bytes: Option<Bytes>,
    pub allocations: u64,
    pub frees: u64,
    pub failed_allocations: u64,
    pub failed_frees: u64,
    /// Frees of blocks that were not live, and allocations of blocks that were.
    pub unmatched_calls: u64,
    /// The blocks from before an imported trace, which are not among the allocations, and its frees of them.
    pub earlier_blocks: u64,
    pub frees_of_earlier_blocks: u64,
    /// PyTorch's segments at the end.
    pub cache: Option<Cache>,
    pub allocated_bytes: Bytes,
    pub freed_bytes: Bytes,
    /// The most that NVML showed on the card, for all processes.
    pub peak_device_used_bytes: Option<Bytes>,
    /// `None` if calls may have gone unseen.
    #[serde(skip)]
    pub held: Option<Held>,
    /// Everything that each site allocated over the run.
    pub allocating_sites: Vec<SiteShare>,
    /// In the order of their first occurrence.
    pub allocation_failures: Vec<FailedCalls>,
    pub free_failures: Vec<FailedCalls>,
    pub out_of_memory: Vec<OutOfMemoryReport>,
}

/// The figures that are right only if every call was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub peak: Holding,
    pub peak_seconds: f64,
    pub peak_sites: Vec<SiteShare>,
    pub peak_tags: Vec<TagShare>,
    pub live: Holding,
    pub live_sites: Vec<SiteShare>,
    pub live_tags: Vec<TagShare>,
    pub timeline: Timeline,
    pub verdicts: Verdicts,
    pub tags: Vec<TagReport>,
    pub steps: Vec<StepReport>,
    /// The most that allocations and pools are known to have taken from the card.
    pub peak_reserved: Option<Bytes>,
    /// From the reading with the most live bytes.
    pub peak_ledger: Option<Ledger>,
    /// From the last reading while the process was on the card.
    pub end_ledger: Option<Ledger>,
    /// One for each of the recording's `moments` that is known of this place.
    pub moments: Vec<(When, MomentReport)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MomentReport {
    pub seconds: f64,
    pub live_bytes: Bytes,
    pub sites: Vec<SiteShare>,
    pub tags: Vec<TagShare>,
    /// From the nearest reading.
    pub ledger: Option<Ledger>,
}

/// The contexts, graph executables, streams or modules of a process.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectReport {
    pub kind: ObjectKind,
    pub created: u64,
    pub peak: u64,
    pub live: u64,
    pub peak_sites: Vec<Creator>,
    pub live_sites: Vec<Creator>,
    #[serde(skip)]
    pub verdicts: Verdicts,
    #[serde(skip)]
    pub failures: Vec<FailedCalls>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Creator {
    #[serde(flatten)]
    pub site: Site,
    pub count: u64,
}

impl LogReport {
    fn new(recording: &Recording, index: DeviceIndex, log: &DeviceLog) -> Self {
        let unknown = Device { index, uuid: None, name: None, capacity: None };
        Self {
            device: recording.catalog.device(index).cloned().unwrap_or(unknown),
            log: log.clone(),
            clock: recording.clock,
        }
    }
}

impl MemoryReport {
    pub fn has_had_blocks(&self) -> bool {
        self.allocations > 0 || self.earlier_blocks > 0
    }

    /// The refusal that the program did not get past.
    pub fn fatal_shortage(&self) -> Option<&OutOfMemoryReport> {
        self.out_of_memory.iter().find(|shortage| !shortage.recovered)
    }

    /// The peak, or what it would have been had that refusal been granted.
    pub fn needed_bytes(&self) -> Option<Bytes> {
        let wanted = self.fatal_shortage().map(|shortage| shortage.live_bytes + shortage.bytes);
        Some(self.held.as_ref()?.peak.bytes.max(wanted.unwrap_or_default()))
    }
}

impl ObjectReport {
    pub fn noun(&self) -> &'static str {
        match self.kind {
            ObjectKind::Context => "context",
            ObjectKind::GraphExecutable => "graph executable",
            ObjectKind::Stream => "stream",
            ObjectKind::Module => "module",
        }
    }
}

/// At the last sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HostReport {
    pub resident_bytes: Bytes,
    pub cgroup_used_bytes: Option<Bytes>,
    pub cgroup_limit_bytes: Option<Bytes>,
}

/// The calls that failed at one site with one error.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FailedCalls {
    #[serde(flatten)]
    pub site: Site,
    pub call: &'static str,
    pub error: CudaError,
    pub error_code: u32,
    pub count: u64,
    pub first_seconds: f64,
    /// The name and ID of the thread of the first.
    pub thread: Option<String>,
    /// These are `None` for frees of blocks that are not known.
    pub first_bytes: Option<Bytes>,
    pub largest_bytes: Option<Bytes>,
    pub total_bytes: Option<Bytes>,
    pub steps: Vec<String>,
    #[serde(skip)]
    pub stack: Vec<StackLine>,
}

impl Report {
    pub fn new(recording: &Recording, rules: &OwnershipRules) -> Self {
        let builder = Builder { recording, sites: SiteIndex::new(&recording.catalog, rules) };
        let (process, summary) = (recording.process.as_ref(), &recording.summary);
        let mut report = Self {
            source: recording.source,
            complete: recording.flaws.is_empty(),
            flaws: recording.flaws.clone(),
            pid: process.map(|process| process.pid).filter(|pid| *pid > 0),
            program: process.and_then(|process| process.program.clone()),
            started_unix_ns: recording.started_unix_ns(),
            clock: recording.clock,
            imported_from: recording.import.as_ref().map(|import| import.kind),
            notes: recording.import.as_ref().map(|import| import.notes.clone()).unwrap_or_default(),
            duration_seconds: recording.duration.as_seconds(),
            max_size_bytes: process.and_then(|process| process.max_size),
            detail_from_seconds: recording.detail_from.map(Nanos::as_seconds),
            marks: summary
                .marks
                .iter()
                .map(|marks| MarkReport {
                    name: marks.name.clone(),
                    count: marks.count,
                    first_seconds: marks.first.time.as_seconds(),
                    last_seconds: marks.latest.as_ref().unwrap_or(&marks.first).time.as_seconds(),
                })
                .collect(),
            init_failure: summary.init_failure.and_then(|first| {
                builder.failures(&[Failures { first, count: 1, ..Failures::default() }]).pop()
            }),
            nvml_error: recording.catalog.nvml_error().map(str::to_owned),
            exit_code: recording.catalog.exit_code(),
            lacks_lines: false,
            objects: Vec::new(),
            host: summary.host.last.map(|reading| {
                let HostSample { resident, cgroup_used, cgroup_limit, .. } = reading.sample;
                HostReport {
                    resident_bytes: resident,
                    cgroup_used_bytes: cgroup_used,
                    cgroup_limit_bytes: cgroup_limit,
                }
            }),
            findings: Vec::new(),
            devices: Vec::new(),
            pinned_host: None,
            imported: None,
            sub_allocators: Vec::new(),
            logs: recording.logs.iter().map(|(index, log)| LogReport::new(recording, *index, log)).collect(),
        };
        for place in summary.places.iter().filter(|place| was_used(place)) {
            match place.place {
                Place::Device(_) | Place::Unknown => report.devices.push(builder.memory(place)),
                Place::PinnedHost => report.pinned_host = Some(builder.memory(place)),
                Place::Imported => report.imported = Some(builder.memory(place)),
                Place::SubAllocator(_) => report.sub_allocators.push(builder.memory(place)),
                Place::Objects(kind) => report.objects.push(builder.objects(kind, place)),
            }
        }
        report.lacks_lines = recording.import.is_none() && report.lacks_lines();
        report.findings = findings::find(recording, &report, &builder.sites);
        report
    }

    /// `./server (pid 12)`, or the kind of file where there is no program.
    pub fn subject(&self) -> String {
        let program = self.program.as_deref().or(self.imported_from).unwrap_or("unknown program");
        format!("{program}{}", self.pid.map_or(String::new(), |pid| format!(" (pid {pid})")))
    }

    /// Its subject, and its length if it is more than a moment.
    pub fn title(&self) -> String {
        let length =
            (self.duration_seconds > 1e-6).then(|| format!(", {}", self.clock.length(self.duration_seconds)));
        self.subject() + &length.unwrap_or_default()
    }

    /// The places whose leaks are this process's own.
    pub fn memories(&self) -> impl Iterator<Item = &MemoryReport> {
        self.devices.iter().chain(&self.sub_allocators).chain(&self.pinned_host)
    }

    /// The devices that the program asked for memory.
    pub fn gpus(&self) -> impl Iterator<Item = &MemoryReport> {
        self.devices.iter().filter(|device| device.has_had_blocks() || device.failed_allocations > 0)
    }

    /// This recording's figures for what is `memory` in another. Two runs may number their
    /// sub-allocators differently.
    pub fn counterpart(&self, memory: &MemoryReport) -> Option<&MemoryReport> {
        match memory.place {
            Place::SubAllocator(_) => self.sub_allocators.iter().find(|own| own.name == memory.name),
            place => self.memories().chain(&self.imported).find(|own| own.place == place),
        }
    }

    /// This log's figures for what is `gpu` in `other`. A job with one GPU may be given another next time.
    pub fn log_like(&self, gpu: &LogReport, other: &Self) -> Option<&LogReport> {
        let is_only_pair = self.logs.len() == 1 && other.logs.len() == 1;
        let is_same_gpu = |own: &&LogReport| is_only_pair || own.device.index == gpu.device.index;
        self.logs.iter().find(is_same_gpu).filter(|own| own.log.memory_track() == gpu.log.memory_track())
    }

    fn lacks_lines(&self) -> bool {
        let (mut with_lines, mut without) = (Bytes(0), Bytes(0));
        for memory in self.devices.iter().chain(&self.pinned_host) {
            let allocated = memory.allocating_sites.iter().map(|share| (&share.site, share.holding.bytes));
            let refused = memory.allocation_failures.iter().map(|failed| (&failed.site, Bytes(failed.count)));
            for (site, weight) in allocated.chain(refused) {
                *if site.line.is_some() { &mut with_lines } else { &mut without } += weight;
            }
        }
        without > with_lines
    }
}

fn was_used(place: &PlaceSummary) -> bool {
    let failed = !place.failed_allocations.is_empty() || !place.failed_frees.is_empty();
    let is_misreported = matches!(place.place, Place::SubAllocator(_)) && place.unmatched_frees > 0;
    place.allocated.count > 0 || failed || is_misreported || place.readings.latest.is_some()
}

struct Builder<'a> {
    recording: &'a Recording,
    sites: SiteIndex<'a>,
}

impl Builder<'_> {
    fn memory(&self, place: &PlaceSummary) -> MemoryReport {
        let index = if let Place::Device(index) = place.place { Some(index) } else { None };
        let device = index.and_then(|index| self.recording.catalog.device(index));
        let summary = &self.recording.summary;
        let (name, capacity) = match place.place {
            Place::SubAllocator(id) => {
                let name = self.recording.catalog.sub_allocators().get(&id);
                (name.cloned(), name.and_then(|name| tags::slab_bytes(&summary.tags, &summary.places, name)))
            }
            _ => device.map_or((None, None), |device| (device.name.clone(), device.capacity)),
        };
        let count = |groups: &[Failures]| groups.iter().map(|group| group.count).fold(0, u64::saturating_add);
        let held = (!self.recording.flaws.iter().any(Flaw::hides_calls)).then(|| self.held(place, capacity));
        let imported = self.imported(place);
        let earlier = imported.map(|device| device.earlier).unwrap_or_default();
        MemoryReport {
            place: place.place,
            clock: self.recording.clock,
            earlier_blocks: earlier.count,
            frees_of_earlier_blocks: imported.map_or(0, |device| device.earlier_frees),
            cache: imported.and_then(|device| device.cache),
            index,
            uuid: device.and_then(|device| device.uuid.clone()),
            name,
            capacity_bytes: capacity,
            allocations: place.allocated.count.saturating_sub(earlier.count),
            frees: place.freed.count,
            failed_allocations: count(&place.failed_allocations),
            failed_frees: count(&place.failed_frees),
            unmatched_calls: place.unmatched_frees.saturating_add(place.unmatched_allocations),
            allocated_bytes: place.allocated.bytes - earlier.bytes,
            freed_bytes: place.freed.bytes,
            peak_device_used_bytes: place.readings.peak_card_used,
            allocating_sites: self.shares(place, |stack| stack.allocated),
            allocation_failures: self.failures(&place.failed_allocations),
            free_failures: self.failures(&place.failed_frees),
            out_of_memory: held.as_ref().map_or(Vec::new(), |held| {
                shortage::reports(&place.out_of_memory, capacity, imported, &held.verdicts, &self.sites)
            }),
            held,
        }
    }

    fn imported(&self, place: &PlaceSummary) -> Option<&ImportedDevice> {
        self.recording
            .import
            .as_ref()?
            .devices
            .iter()
            .find(|device| Place::Device(device.index) == place.place)
    }

    /// An imported file's readings have only what is reserved, which makes no ledger.
    fn ledger(&self, reading: Option<&Reading>) -> Option<Ledger> {
        reading.filter(|_| self.recording.import.is_none()).map(Ledger::new)
    }

    fn held(&self, place: &PlaceSummary, capacity: Option<Bytes>) -> Held {
        let readings = &place.readings;
        let peak_ledger = self.ledger(readings.fullest.as_ref());
        // The card is full when the peak, and not the floor, reaches its top.
        let beside_allocations = peak_ledger.as_ref().map_or(Bytes(0), |ledger| {
            use crate::Entry::*;
            [Rounding, Contexts, OtherProcesses, Unexplained]
                .map(|entry| ledger.at_least(entry))
                .into_iter()
                .sum()
        });
        let free_bytes = capacity.map(|capacity| capacity - place.peak.bytes - beside_allocations);
        let summary = &self.recording.summary;
        let by_tag = |pick: fn(&TagSummary) -> Holding| {
            tags::shares(
                &summary.tags,
                place.tags.iter().map(|tag| (tag.tag, pick(tag))).filter(|(_, held)| held.count > 0),
            )
        };
        let mut verdicts = Verdicts::new(self.recording, place, &self.sites, free_bytes);
        // A trace that caught only a moment of the run cannot tell that anything has settled.
        if self.imported(place).is_some_and(|device| place.allocated.count < 2 * device.earlier.count) {
            verdicts.settled.clear();
        }
        Held {
            peak: place.peak,
            peak_seconds: place.peak_time.as_seconds(),
            peak_sites: self.shares(place, |stack| stack.at_peak),
            peak_tags: by_tag(|tag| tag.at_peak),
            live: place.live,
            live_tags: by_tag(|tag| tag.live),
            live_sites: self.shares(place, |stack| stack.live),
            timeline: Timeline { history: place.history.clone(), duration: self.recording.duration },
            tags: tags::reports(&summary.tags, place, &verdicts),
            steps: steps::reports(summary, place.place, &self.sites),
            verdicts,
            peak_reserved: readings.latest.map(|_| readings.peak_reserved),
            end_ledger: self.ledger(readings.last_with_context.as_ref().or(readings.latest.as_ref())),
            peak_ledger,
            moments: self
                .recording
                .moments
                .iter()
                .filter(|(_, state)| {
                    self.imported(place)
                        .is_none_or(|device| device.earlier.count == 0 || state.time >= device.trace_start)
                })
                .map(|(when, state)| (when.clone(), self.moment(state, place.place)))
                .collect(),
        }
    }

    fn moment(&self, moment: &State, place: Place) -> MomentReport {
        let then = moment.places.iter().find(|then| then.place == place).cloned().unwrap_or_default();
        MomentReport {
            seconds: moment.time.as_seconds(),
            live_bytes: then.stacks.iter().map(|(_, holding)| holding.bytes).sum(),
            sites: self.sites.shares(then.stacks),
            tags: tags::shares(&self.recording.summary.tags, then.tags),
            ledger: self
                .ledger(moment.readings.iter().find(|reading| Place::Device(reading.sample.device) == place)),
        }
    }

    fn objects(&self, kind: ObjectKind, place: &PlaceSummary) -> ObjectReport {
        let creators = |pick| {
            self.shares(place, pick)
                .into_iter()
                .map(|share| Creator { site: share.site, count: share.holding.count })
                .collect()
        };
        ObjectReport {
            kind,
            created: place.allocated.count,
            peak: place.peak.count,
            live: place.live.count,
            peak_sites: creators(|stack| stack.at_peak),
            live_sites: creators(|stack| stack.live),
            verdicts: Verdicts::new(self.recording, place, &self.sites, None),
            failures: self.failures(&place.failed_allocations),
        }
    }

    fn shares(&self, place: &PlaceSummary, pick: fn(&StackSummary) -> Holding) -> Vec<SiteShare> {
        self.sites.shares(place.stacks.iter().map(|stack| (stack.stack, pick(stack))))
    }

    fn failures(&self, groups: &[Failures]) -> Vec<FailedCalls> {
        let mut groups: Vec<_> = groups.iter().collect();
        groups.sort_by_key(|group| group.first.time);
        let known = |bytes: Bytes| Some(bytes).filter(|bytes| bytes.0 > 0);
        let (mut merged, mut positions) = (Vec::new(), BTreeMap::new());
        for Failures { first, count, largest, total } in groups {
            let (site, steps) = self.sites.of(first.stack);
            let position = *positions.entry((site.key(), first.result)).or_insert_with(|| {
                merged.push(FailedCalls {
                    site,
                    call: first.api.name(),
                    error: CudaError(first.result),
                    error_code: first.result.0,
                    count: 0,
                    first_seconds: first.time.as_seconds(),
                    thread: self
                        .recording
                        .catalog
                        .thread_name(first.thread)
                        .map(|name| format!("{name} ({})", first.thread.0)),
                    first_bytes: known(first.size),
                    largest_bytes: None,
                    total_bytes: None,
                    steps,
                    stack: self.sites.attribution.stack_lines(first.stack),
                });
                merged.len() - 1
            });
            let failed: &mut FailedCalls = &mut merged[position];
            failed.count = failed.count.saturating_add(*count);
            failed.largest_bytes = failed.largest_bytes.max(known(*largest));
            failed.total_bytes = known(failed.total_bytes.unwrap_or_default() + *total);
        }
        merged
    }
}
