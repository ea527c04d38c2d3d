//! The figures of a recording, by device and by site. The field names are the JSON's.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use vramtrace_format::{
    Bytes, DeviceIndex, Failures, Holding, Place, PlaceSummary, Source, StackId, StackSummary,
};

use crate::site::{Attribution, SiteKey};
use crate::{CudaError, Flaw, OwnershipRules, Recording, Site, StackLine, Timeline};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub source: Source,
    pub complete: bool,
    pub flaws: Vec<Flaw>,
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub started_unix_ns: Option<u64>,
    pub duration_seconds: f64,
    /// The first `cuInit` that failed.
    pub init_failure: Option<FailedCalls>,
    /// Most of the bytes allocated are at sites without a line number.
    pub lacks_lines: bool,
    /// The last has no index if some calls had no device.
    #[serde(skip)]
    pub devices: Vec<MemoryReport>,
    #[serde(skip)]
    pub pinned_host: Option<MemoryReport>,
}

/// One device, or pinned host memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MemoryReport {
    pub index: Option<DeviceIndex>,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub capacity_bytes: Option<Bytes>,
    pub allocations: u64,
    pub frees: u64,
    pub failed_allocations: u64,
    pub failed_frees: u64,
    pub allocated_bytes: Bytes,
    pub freed_bytes: Bytes,
    /// `None` if calls may have gone unseen.
    #[serde(skip)]
    pub held: Option<Held>,
    /// Everything that each site allocated over the run.
    pub allocating_sites: Vec<SiteShare>,
    /// In the order of their first occurrence.
    pub allocation_failures: Vec<FailedCalls>,
    pub free_failures: Vec<FailedCalls>,
}

/// The figures that are right only if every call was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub peak: Holding,
    pub peak_seconds: f64,
    pub peak_sites: Vec<SiteShare>,
    pub live: Holding,
    pub live_sites: Vec<SiteShare>,
    pub timeline: Timeline,
}

/// One site's part of some total. Lists of them are sorted, largest first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SiteShare {
    #[serde(flatten)]
    pub site: Site,
    #[serde(flatten)]
    pub holding: Holding,
    pub via: Vec<Via>,
    /// The stack with the most bytes.
    #[serde(skip)]
    pub stack: Vec<StackLine>,
}

/// The part of a site's bytes that went one way to the driver.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Via {
    pub steps: Vec<String>,
    #[serde(flatten)]
    pub holding: Holding,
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
    /// `None` for a free of a block that is not known.
    pub first_bytes: Option<Bytes>,
    pub largest_bytes: Option<Bytes>,
    pub steps: Vec<String>,
    #[serde(skip)]
    pub stack: Vec<StackLine>,
}

impl Report {
    pub fn new(recording: &Recording, rules: &OwnershipRules) -> Self {
        let places = &recording.summary.places;
        let attribution = Attribution::new(&recording.catalog, rules);
        let stacks = places.iter().flat_map(|place| &place.stacks);
        let sites = stacks.map(|figures| (figures.stack, attribution.site_and_path(figures.stack))).collect();
        let builder = Builder { recording, attribution, sites };

        let (host, devices): (Vec<_>, Vec<_>) = places
            .iter()
            .filter(|place| saw_calls(place))
            .partition(|place| place.place == Place::PinnedHost);
        let process = recording.process.as_ref();
        let mut report = Self {
            source: recording.source,
            complete: recording.flaws.is_empty(),
            flaws: recording.flaws.clone(),
            pid: process.map(|process| process.pid),
            program: process.and_then(|process| process.program.clone()),
            started_unix_ns: process.map(|process| process.started_unix_ns),
            duration_seconds: recording.duration.as_seconds(),
            init_failure: recording
                .summary
                .init_failure
                .and_then(|first| builder.failures(&[Failures { first, count: 1, largest: Bytes(0) }]).pop()),
            lacks_lines: false,
            devices: devices.into_iter().map(|place| builder.memory(place)).collect(),
            pinned_host: host.first().map(|place| builder.memory(place)),
        };
        report.lacks_lines = report.lacks_lines();
        report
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

fn saw_calls(place: &PlaceSummary) -> bool {
    place.allocated.count > 0 || !place.failed_allocations.is_empty() || !place.failed_frees.is_empty()
}

struct Builder<'a> {
    recording: &'a Recording,
    attribution: Attribution<'a>,
    sites: HashMap<StackId, (Site, Vec<String>)>,
}

impl Builder<'_> {
    fn memory(&self, place: &PlaceSummary) -> MemoryReport {
        let index = if let Place::Device(index) = place.place { Some(index) } else { None };
        let device = index.and_then(|index| self.recording.catalog.device(index));
        let count = |groups: &[Failures]| groups.iter().map(|group| group.count).fold(0, u64::saturating_add);
        MemoryReport {
            index,
            uuid: device.and_then(|device| device.uuid.clone()),
            name: device.and_then(|device| device.name.clone()),
            capacity_bytes: device.and_then(|device| device.capacity),
            allocations: place.allocated.count,
            frees: place.freed.count,
            failed_allocations: count(&place.failed_allocations),
            failed_frees: count(&place.failed_frees),
            allocated_bytes: place.allocated.bytes,
            freed_bytes: place.freed.bytes,
            held: (!self.recording.flaws.iter().any(Flaw::hides_calls)).then(|| Held {
                peak: place.peak,
                peak_seconds: place.peak_time.as_seconds(),
                peak_sites: self.shares(place, |stack| stack.at_peak),
                live: place.live,
                live_sites: self.shares(place, |stack| stack.live),
                timeline: Timeline { history: place.history.clone(), duration: self.recording.duration },
            }),
            allocating_sites: self.shares(place, |stack| stack.allocated),
            allocation_failures: self.failures(&place.failed_allocations),
            free_failures: self.failures(&place.failed_frees),
        }
    }

    fn shares(&self, place: &PlaceSummary, pick: fn(&StackSummary) -> Holding) -> Vec<SiteShare> {
        let mut stacks: Vec<_> = place.stacks.iter().filter(|stack| pick(stack).count > 0).collect();
        stacks.sort_by_key(|stack| Reverse(pick(stack).bytes));
        let mut by_site = BTreeMap::<SiteKey, SiteShare>::new();
        for stack in stacks {
            let (site, steps) = &self.sites[&stack.stack];
            let share = by_site.entry(site.key()).or_insert_with(|| SiteShare {
                site: site.clone(),
                holding: Holding::default(),
                via: Vec::new(),
                stack: self.attribution.stack_lines(stack.stack),
            });
            share.holding += pick(stack);
            match share.via.iter_mut().find(|via| via.steps == *steps) {
                Some(via) => via.holding += pick(stack),
                None => share.via.push(Via { steps: steps.clone(), holding: pick(stack) }),
            }
        }
        let mut shares: Vec<_> = by_site.into_values().collect();
        shares.iter_mut().for_each(|share| share.via.sort_by_key(|via| Reverse(via.holding.bytes)));
        shares.sort_by_key(|share| Reverse(share.holding.bytes));
        shares
    }

    fn failures(&self, groups: &[Failures]) -> Vec<FailedCalls> {
        let mut groups: Vec<_> = groups.iter().collect();
        groups.sort_by_key(|group| group.first.time);
        let known = |bytes: Bytes| Some(bytes).filter(|bytes| bytes.0 > 0);
        let (mut merged, mut positions) = (Vec::new(), BTreeMap::new());
        for Failures { first, count, largest } in groups {
            let (site, steps) = self.attribution.site_and_path(first.stack);
            let position = *positions.entry((site.key(), first.result)).or_insert_with(|| {
                merged.push(FailedCalls {
                    site,
                    call: first.api.name(),
                    error: CudaError(first.result),
                    error_code: first.result.0,
                    count: 0,
                    first_seconds: first.time.as_seconds(),
                    first_bytes: known(first.size),
                    largest_bytes: None,
                    steps,
                    stack: self.attribution.stack_lines(first.stack),
                });
                merged.len() - 1
            });
            let failed: &mut FailedCalls = &mut merged[position];
            failed.count = failed.count.saturating_add(*count);
            failed.largest_bytes = failed.largest_bytes.max(known(*largest));
        }
        merged
    }
}
