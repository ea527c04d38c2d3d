//! An entry of `devices`, `sub_allocators`, `pinned_host` or `imported`.

use serde::Serialize;
use vramtrace_analysis::{self as analysis, Flaw, HeapName, HeapReport, Moment, Owner, Report, SiteShare};
use vramtrace_format::{Bytes, Clock, DeviceIndex};

use super::codes::Code;
use super::common::{Blocks, Failure, Ledger, Share, Site, Tag, TagShare, each, shares, timed};
use super::leak::{Leak, Settled};
use super::savings::Savings;

#[derive(Serialize)]
pub struct Heap<'a> {
    /// Its position in `recordings`.
    recording: usize,
    index: Option<DeviceIndex>,
    uuid: Option<&'a str>,
    name: Option<&'a str>,
    capacity_bytes: Option<Bytes>,
    peak_bytes: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_bounds: Option<PeakBounds>,
    peak_blocks: Option<u64>,
    peak_seconds: Option<f64>,
    live_bytes: Option<Bytes>,
    live_blocks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    managed: Option<Managed<'a>>,
    peak_reserved_bytes: Option<Bytes>,
    peak_device_used_bytes: Option<Bytes>,
    allocations: u64,
    frees: Option<u64>,
    failed_allocations: u64,
    failed_frees: u64,
    unmatched_calls: u64,
    earlier_blocks: Option<u64>,
    frees_of_earlier_blocks: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    since_joining: Option<SinceJoining>,
    blocks_of_unknown_size: u64,
    allocated_bytes: Option<Bytes>,
    freed_bytes: Option<Bytes>,
    cache: Option<Cache>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_at_peak: Option<Cache>,
    leaks: Option<Vec<Leak<'a>>>,
    settled: Option<Vec<Settled<'a>>>,
    #[serde(flatten)]
    savings: Savings<'a>,
    tags: Option<Vec<TagFigures<'a>>>,
    steps: Option<Vec<StepFigures<'a>>>,
    peak_ledger: Option<Ledger>,
    end_ledger: Option<Ledger>,
    at: Option<State<'a>>,
    allocation_failures: Vec<Failure<'a>>,
    free_failures: Vec<Failure<'a>>,
    probes: Vec<Failure<'a>>,
    out_of_memory: Vec<Shortage<'a>>,
    allocating_sites: Vec<Share<'a>>,
    peak_sites: Option<Vec<Share<'a>>>,
    live_sites: Option<Vec<Share<'a>>>,
}

#[derive(Serialize)]
struct SinceJoining {
    freed_earlier_bytes: Option<Bytes>,
    peak_rise_bytes: Option<Bytes>,
}

impl<'a> Heap<'a> {
    pub fn new(recording: usize, report: &Report, of: &'a HeapReport, at: Option<&Moment>) -> Self {
        let (held, clock) = (of.held.as_ref(), of.clock);
        let traced = held.filter(|_| !report.flaws.contains(&Flaw::NoTrace));
        let share = |share: &'a SiteShare| Share::new(share, of.bytes_of(share).is_some());
        let name = match &of.heap.name {
            HeapName::SubAllocator(name) => name.as_deref(),
            HeapName::Tensors(framework, _) => Some(framework.code()),
            _ => of.card.as_ref().and_then(|card| card.name.as_deref()),
        };
        Self {
            recording,
            index: of.heap.device.filter(|_| of.heap.owner != Owner::Program),
            uuid: of.card.as_ref().and_then(|card| card.uuid.as_deref()),
            name,
            capacity_bytes: of.capacity_bytes,
            peak_bytes: held.map(|held| held.peak.bytes),
            peak_bounds: held
                .and_then(|held| held.peak_bounds)
                .map(|bounds| PeakBounds { lower_bytes: bounds.lower, upper_bytes: bounds.upper }),
            peak_blocks: held.map(|held| held.peak.count),
            peak_seconds: timed(clock, held.filter(|held| held.peak.count > 0).map(|held| held.peak_seconds)),
            live_bytes: held.map(|held| held.live.bytes),
            live_blocks: of.live_blocks(),
            managed: held.and_then(|held| held.managed.as_ref()).map(Managed::new),
            peak_reserved_bytes: held.and_then(|held| held.peak_reserved),
            peak_device_used_bytes: of.peak_device_used_bytes,
            allocations: of.allocations,
            frees: of.has_all_frees.then_some(of.frees),
            failed_allocations: of.failed_allocations,
            failed_frees: of.failed_frees,
            unmatched_calls: of.unmatched_calls,
            earlier_blocks: of.since_joining.is_none().then_some(of.earlier_blocks),
            since_joining: of.since_joining.map(|since| SinceJoining {
                freed_earlier_bytes: since.freed_earlier,
                peak_rise_bytes: since.peak_rise,
            }),
            frees_of_earlier_blocks: of.frees_of_earlier_blocks,
            blocks_of_unknown_size: of.unknown_sizes.as_ref().map_or(0, |unknown| unknown.blocks),
            allocated_bytes: of.unknown_sizes.is_none().then_some(of.allocated_bytes),
            freed_bytes: (of.has_all_frees && of.unknown_sizes.is_none()).then_some(of.freed_bytes),
            cache: of.cache.map(Cache::new),
            cache_at_peak: of.cache_at_peak.map(Cache::new),
            leaks: traced.map(|held| each(&held.verdicts.leaks, |leak| Leak::new(leak, clock))),
            settled: held.map(|held| each(&held.verdicts.settled, Settled::new)),
            savings: match held.map(|held| &held.savings) {
                Some(Some(savings)) => Savings::new(savings),
                None if report.has_uses => Savings::none_is_certain(),
                _ => Savings::default(),
            },
            tags: held.map(|held| each(&held.tags, TagFigures::new)),
            steps: held.map(|held| each(&held.steps, |steps| StepFigures::new(steps, clock))),
            peak_ledger: held.and_then(|held| ledger(held.peak_ledger.as_ref(), clock)),
            end_ledger: held.and_then(|held| ledger(held.end_ledger.as_ref(), clock)),
            at: held.zip(at).and_then(|(held, at)| held.at(at)).map(|state| State::new(state, clock)),
            allocation_failures: each(&of.allocation_failures, |failed| Failure::new(failed, clock)),
            free_failures: each(&of.free_failures, |failed| Failure::new(failed, clock)),
            probes: each(&of.probes, |probe| Failure::new(probe, clock)),
            out_of_memory: each(&of.out_of_memory, |shortage| Shortage::new(shortage, clock)),
            allocating_sites: each(&of.allocating_sites, share),
            peak_sites: held.map(|held| shares(&held.peak_sites)),
            live_sites: of.live_sites().map(|live| each(live, share)),
        }
    }
}

fn ledger(ledger: Option<&analysis::Ledger>, clock: Clock) -> Option<Ledger> {
    ledger.map(|ledger| Ledger::new(ledger, clock))
}

#[derive(Serialize)]
struct PeakBounds {
    lower_bytes: Bytes,
    upper_bytes: Bytes,
}

#[derive(Serialize)]
struct Managed<'a> {
    live_bytes: Bytes,
    peak_bytes: Bytes,
    at_peak_bytes: Bytes,
    peak_without_bytes: Bytes,
    peak_sites: Vec<Share<'a>>,
}

impl<'a> Managed<'a> {
    fn new(of: &'a analysis::ManagedReport) -> Self {
        Self {
            live_bytes: of.live_bytes,
            peak_bytes: of.peak_bytes,
            at_peak_bytes: of.at_peak_bytes,
            peak_without_bytes: of.peak_of_the_rest,
            peak_sites: shares(&of.sites_at_peak),
        }
    }
}

#[derive(Serialize)]
struct Cache {
    requested_bytes: Bytes,
    rounding_bytes: Bytes,
    fragmented_bytes: Bytes,
    releasable_bytes: Bytes,
    reserved_bytes: Bytes,
    largest_idle_block_bytes: Option<Bytes>,
    segments: u64,
}

impl Cache {
    fn new(of: vramtrace_format::Cache) -> Self {
        Self {
            requested_bytes: of.requested_bytes,
            rounding_bytes: of.rounding_bytes,
            fragmented_bytes: of.fragmented_bytes,
            releasable_bytes: of.releasable_bytes,
            reserved_bytes: of.reserved_bytes,
            largest_idle_block_bytes: of.largest_idle_block_bytes,
            segments: of.segments,
        }
    }
}

#[derive(Serialize)]
struct TagFigures<'a> {
    #[serde(flatten)]
    tag: Tag<'a>,
    live_bytes: Bytes,
    live_blocks: u64,
    peak_bytes: Bytes,
    at_peak_bytes: Bytes,
    allocated_bytes: Bytes,
    allocations: u64,
    leaked_bytes: Bytes,
}

impl<'a> TagFigures<'a> {
    fn new(of: &'a analysis::TagReport) -> Self {
        Self {
            tag: Tag::new(&of.tag),
            live_bytes: of.live_bytes,
            live_blocks: of.live_blocks,
            peak_bytes: of.peak_bytes,
            at_peak_bytes: of.at_peak_bytes,
            allocated_bytes: of.allocated_bytes,
            allocations: of.allocations,
            leaked_bytes: of.leaked_bytes,
        }
    }
}

#[derive(Serialize)]
struct StepFigures<'a> {
    name: &'a str,
    count: u64,
    open: u64,
    mean_peak_bytes: Bytes,
    peak_bytes: Bytes,
    peak_began_seconds: Option<f64>,
    peak_tags: Vec<Tag<'a>>,
    growth_bytes_per_step: Option<i64>,
    outlived: Vec<Outlived<'a>>,
}

impl<'a> StepFigures<'a> {
    fn new(of: &'a analysis::StepReport, clock: Clock) -> Self {
        Self {
            name: &of.name,
            count: of.count,
            open: of.open,
            mean_peak_bytes: of.mean_peak_bytes,
            peak_bytes: of.peak_bytes,
            peak_began_seconds: timed(clock, of.peak_began_seconds),
            peak_tags: each(&of.peak_tags, Tag::new),
            growth_bytes_per_step: of.growth_bytes_per_step,
            outlived: each(&of.outlived, Outlived::new),
        }
    }
}

#[derive(Serialize)]
struct Outlived<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    #[serde(flatten)]
    blocks: Blocks,
    held_bytes: Bytes,
    held_count: u64,
}

impl<'a> Outlived<'a> {
    fn new(of: &'a analysis::OutlivedSite) -> Self {
        Self {
            site: Site::new(&of.site),
            blocks: Blocks::new(of.total),
            held_bytes: of.held_bytes,
            held_count: of.held_count,
        }
    }
}

#[derive(Serialize)]
struct State<'a> {
    seconds: Option<f64>,
    live_bytes: Bytes,
    sites: Vec<Share<'a>>,
    tags: Vec<TagShare<'a>>,
    ledger: Option<Ledger>,
}

impl<'a> State<'a> {
    fn new(of: analysis::MomentReport<'a>, clock: Clock) -> Self {
        Self {
            seconds: timed(clock, of.seconds),
            live_bytes: of.live_bytes,
            sites: shares(of.sites),
            tags: each(of.tags, TagShare::new),
            ledger: ledger(of.ledger, clock),
        }
    }
}

#[derive(Serialize)]
struct Shortage<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    steps: &'a [String],
    call: &'static str,
    bytes: Bytes,
    seconds: Option<f64>,
    recovered: bool,
    fallout: u64,
    cause: &'static str,
    cause_bytes: Bytes,
    cause_site: Option<Site<'a>>,
    live_bytes: Bytes,
    managed_bytes: Bytes,
    holders: Vec<Share<'a>>,
    ledger: Option<Ledger>,
    free_bytes: Option<Bytes>,
}

impl<'a> Shortage<'a> {
    fn new(of: &'a analysis::OutOfMemoryReport, clock: Clock) -> Self {
        Self {
            site: Site::new(&of.site),
            steps: &of.steps,
            call: of.call,
            bytes: of.bytes,
            seconds: timed(clock, of.seconds),
            recovered: of.recovered,
            fallout: of.fallout,
            cause: of.cause.code(),
            cause_bytes: of.cause_bytes,
            cause_site: of.culprit.as_ref().and_then(analysis::Culprit::site).map(Site::new),
            managed_bytes: of.managed_bytes(),
            live_bytes: of.live_bytes,
            holders: shares(&of.holders),
            ledger: ledger(of.ledger.as_ref(), clock),
            free_bytes: of.free_bytes,
        }
    }
}
