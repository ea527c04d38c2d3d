//! What a report opens with: short sentences with numbers, each with a next step.

mod cache;
mod failures;
mod growth;
mod logs;
mod readings;
mod slabs;

use serde::Serialize;
use vramtrace_format::{Bytes, DeviceIndex, ObjectKind, Place, PlaceSummary, Tag};
use vramtrace_text::ClockWords;

use crate::site_index::SiteIndex;
use crate::{Entry, Held, MemoryReport, Recording, Report, Site, SiteShare, Verdict};
use vramtrace_text::words::{bytes, counted};

/// A peak is a spike if one part in this many of it goes again.
const SPIKE_DIVISOR: u64 = 4;
const NOTABLE_REMAINDER: Bytes = Bytes(8 << 20);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// `None` for one about the whole process.
    pub device: Option<DeviceIndex>,
    #[serde(skip)]
    pub place: Option<Place>,
    pub site: Option<Site>,
    pub text: String,
    /// Further sentences: the evidence, the holder, the cross-check.
    pub details: Vec<String>,
    pub next_step: Option<String>,
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    OutOfMemory,
    FailedFrees,
    Leak,
    UnexplainedGrowth,
    DeviceGrowth,
    ObjectGrowth,
    HostGrowth,
    RecoveredOutOfMemory,
    IdlePool,
    IdleGraphMemory,
    SpareContexts,
    Inconclusive,
    NoLeaks,
    OnlySlabsVisible,
    ContextRemains,
    Peak,
}

impl Finding {
    fn new(kind: FindingKind, text: String) -> Self {
        Self { kind, device: None, place: None, site: None, text, details: Vec::new(), next_step: None }
    }

    fn at(self, site: &Site) -> Self {
        Self { site: Some(site.clone()), ..self }
    }

    fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    fn next(self, step: impl Into<String>) -> Self {
        Self { next_step: Some(step.into()), ..self }
    }
}

pub fn find(recording: &Recording, report: &Report, sites: &SiteIndex<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for memory in report.memories() {
        let Some(place) = recording.summary.places.iter().find(|place| place.place == memory.place) else {
            continue;
        };
        let mut found = failures::of_memory(memory, place);
        if let Some(held) = &memory.held {
            found.extend(growth::of_memory(memory, &held.verdicts));
            if recording.import.is_some() {
                found.extend(cache::idle(memory).into_iter().chain(peak(memory, held, place)));
            } else if memory.index.is_some() {
                found.extend(readings::of_device(report, memory, held, place, recording));
                found.extend(slabs::of_device(report, memory, place, recording, sites));
                found.extend(peak(memory, held, place));
            }
        }
        findings.extend(found.into_iter().map(|finding| Finding {
            device: memory.index,
            place: Some(memory.place),
            ..finding
        }));
    }
    findings.extend(report.objects.iter().flat_map(failures::of_objects));
    if report.devices.iter().all(|device| device.held.is_some()) {
        findings.extend(report.objects.iter().flat_map(growth::of_objects));
        findings.extend(spare_contexts(report, recording));
        let host_growth = readings::of_host(recording, report, &findings);
        findings.extend(host_growth);
        findings.extend(no_leaks(report, recording, &findings));
    }
    findings.extend(report.logs.iter().filter_map(logs::growth));
    findings.sort_by_key(|finding| finding.kind);
    findings
}

/// `GPU 0`, or `pinned host memory`.
pub(crate) fn name(memory: &MemoryReport) -> String {
    match memory.place {
        Place::Device(index) => format!("GPU {}", index.0),
        Place::PinnedHost => "pinned host memory".to_owned(),
        Place::SubAllocator(_) => {
            format!("the sub-allocator {}", memory.name.as_deref().unwrap_or("of unknown name"))
        }
        _ => "an unknown device".to_owned(),
    }
}

fn no_leaks(report: &Report, recording: &Recording, findings: &[Finding]) -> Option<Finding> {
    use FindingKind::*;
    let is_in_doubt = |finding: &Finding| {
        matches!(
            finding.kind,
            Leak | UnexplainedGrowth | ObjectGrowth | HostGrowth | FailedFrees | Inconclusive
        )
    };
    let used: Vec<_> = report.devices.iter().filter(|device| device.allocations > 0).collect();
    // A trace that caught only a moment of the run has nothing to say of leaks.
    let is_glimpse = used.iter().all(|device| device.allocations < device.earlier_blocks);
    if is_glimpse || findings.iter().any(is_in_doubt) {
        return None;
    }
    let settled = || used.iter().flat_map(|device| &device.held).flat_map(|held| &held.verdicts.settled);
    let total = |verdict, what: &str| {
        let total: Bytes =
            settled().filter(|site| site.verdict == verdict).map(|site| site.holding.bytes).sum();
        (total.0 > 0).then(|| format!("{} is {what}.", bytes(total)))
    };
    let has_readings = recording
        .summary
        .places
        .iter()
        .filter(|place| matches!(place.place, Place::Device(_)))
        .all(readings::can_cross_check);
    let ledgers = used.iter().flat_map(|device| &device.held).flat_map(|held| &held.end_ledger);
    let unexplained: Bytes = ledgers.map(|ledger| ledger.at_least(Entry::Unexplained)).sum();
    let cross_check = match (has_readings, unexplained >= NOTABLE_REMAINDER) {
        (true, false) => "NVML shows no growth beside the traced bytes.".to_owned(),
        (true, true) => format!(
            "By NVML, {} is unexplained at the end, but it was no longer growing.",
            bytes(unexplained)
        ),
        (false, _) if recording.import.is_some() => {
            "Memory outside PyTorch's allocator is not in the snapshot.".to_owned()
        }
        (false, _) => {
            "There are too few NVML readings to rule out growth that no allocation call shows.".to_owned()
        }
    };
    let allocations = used.iter().map(|device| device.allocations).fold(0, u64::saturating_add);
    let text = format!(
        "No leaks among {} in {}.",
        counted(allocations, "allocation"),
        report.clock.length(report.duration_seconds)
    );
    let kept = [
        total(Verdict::OneOff, "one-off, such as weights and workspaces"),
        total(Verdict::Plateau, "at sites that grew and then stayed level, as a full cache does"),
    ];
    let unseen = (kept[0].is_some() && report.sub_allocators.is_empty()).then(|| {
        "If any of that is a slab, as a paged KV cache is, only the slab is visible and not the blocks in it.".to_owned()
    });
    let [one_off, plateau] = kept;
    Some(
        Finding::new(NoLeaks, text).with([one_off, unseen, plateau, Some(cross_check)].into_iter().flatten()),
    )
}

fn peak(memory: &MemoryReport, held: &Held, place: &PlaceSummary) -> Option<Finding> {
    let top = held.peak_sites.first()?;
    let (subject, peak) = (name(memory), bytes(held.peak.bytes));
    let opening = match memory.allocations + memory.frees {
        0 => format!("{subject} held {peak} when the snapshot was taken."),
        _ => format!("{subject} peaked at {peak}, at {}.", memory.clock.moment(held.peak_seconds)),
    };
    let holder =
        if top.site == Site::default() { "Blocks with no stack".to_owned() } else { top.site.label() };
    let text =
        format!("{opening} {holder} held {} of it, in {}.", bytes(top.holding.bytes), blocks(top.holding));
    let finding = Finding::new(FindingKind::Peak, text).at(&top.site);
    // What the program's lasting sites do not hold comes and goes with its work.
    let gone = |share: &SiteShare| {
        let kept = held.live_sites.iter().find(|live| live.site.key() == share.site.key());
        share.holding.bytes - kept.map_or(Bytes(0), |live| live.holding.bytes)
    };
    let passing = held.peak_sites.iter().filter(|share| held.verdicts.of(&share.site).is_none());
    let passing: Vec<_> = passing.map(|share| (share, gone(share))).collect();
    let spike: Bytes = passing.iter().map(|(_, gone)| *gone).sum();
    // A program that works only inside its slabs makes too few calls for them to have a verdict.
    let slabs: Bytes = held
        .peak_tags
        .iter()
        .filter(|share| share.tag.key == Tag::SLAB)
        .map(|share| share.holding.bytes)
        .sum();
    let is_all_slabs = spike <= slabs && place.allocated.count == held.peak.count;
    Some(
        match passing.iter().rev().max_by_key(|(_, gone)| *gone).filter(|_| {
            spike.0 >= held.peak.bytes.0 / SPIKE_DIVISOR && place.freed.count > 0 && !is_all_slabs
        }) {
            Some((largest, _)) => finding
                .with([format!("{} of the peak is short-lived and not retained.", bytes(spike))])
                .next(format!(
                    "To lower the peak, shrink or drop earlier what {} allocates.",
                    largest.site.label()
                )),
            None => finding,
        },
    )
}

/// `3 blocks of 4.00 GiB on average`.
fn blocks(holding: vramtrace_format::Holding) -> String {
    match holding.count {
        0 | 1 => counted(holding.count, "block"),
        count => {
            format!("{} of {} on average", counted(count, "block"), bytes(Bytes(holding.bytes.0 / count)))
        }
    }
}

/// Contexts beyond one for each device that the program allocates on.
fn spare_contexts(report: &Report, recording: &Recording) -> Option<Finding> {
    let contexts = report.objects.iter().find(|objects| objects.kind == ObjectKind::Context)?;
    let mut spare = (0, Bytes(0), Vec::new());
    for place in &recording.summary.places {
        let readings = &place.readings;
        let (Place::Device(index), Some(most)) = (
            place.place,
            readings
                .series
                .kept
                .iter()
                .chain(&readings.series.last)
                .max_by_key(|reading| reading.sample.contexts),
        ) else {
            continue;
        };
        let count = u64::from(most.sample.contexts).saturating_sub((place.allocated.count > 0).into());
        if count > 0 {
            let cost = crate::Ledger::new(most).at_least(Entry::Contexts).0 / u64::from(most.sample.contexts);
            spare = (
                spare.0 + count,
                spare.1 + Bytes(cost.saturating_mul(count)),
                [spare.2, vec![format!("GPU {}", index.0)]].concat(),
            );
        }
    }
    let (count, cost, devices) = spare;
    let cost = if cost.0 > 0 { format!(", taking {}", bytes(cost)) } else { String::new() };
    let text = format!(
        "{} on {} beyond those that the program needs to allocate{cost}.",
        counted(count, "context"),
        devices.join(", ")
    );
    let creators = contexts
        .peak_sites
        .iter()
        .map(|creator| format!("{} created {}.", creator.site.label(), counted(creator.count, "context")));
    let allocates = report.devices.iter().any(|device| device.allocations > 0);
    (count > 0 && allocates).then(|| {
        Finding::new(FindingKind::SpareContexts, text)
            .with(creators)
            .next("Have each thread bind the existing context before it uses CUDA.")
    })
}
