//! The figures of one heap.

use std::collections::BTreeSet;

use vramtrace_format::{Bytes, Cache, Clock, Device, DeviceIndex, Holding, PeakBounds, Place};
use vramtrace_sites::SiteKey;

use crate::{
    Entry, FailedCalls, Heap, Ledger, ManagedReport, Moment, OutOfMemoryReport, Savings, SinceJoining,
    SiteShare, StepReport, TagReport, TagShare, Timeline, Verdicts, When,
};

#[derive(Clone, Debug, PartialEq)]
pub struct HeapReport {
    pub heap: Heap,
    pub clock: Clock,
    /// The GPU that it stands for.
    pub card: Option<Device>,
    /// The card's size, or the most that a nested heap's slabs took.
    pub capacity_bytes: Option<Bytes>,
    pub allocations: u64,
    pub frees: u64,
    /// False if `frees` and `freed_bytes` leave out blocks that the recorder had no memory to follow.
    pub has_all_frees: bool,
    pub failed_allocations: u64,
    pub failed_frees: u64,
    /// Frees of blocks that were not live, and allocations of blocks that were.
    pub unmatched_calls: u64,
    /// The blocks from before the recording, which are not among the allocations, and its frees of them.
    pub earlier_blocks: u64,
    pub frees_of_earlier_blocks: u64,
    /// Only if the recording joined a running process.
    pub since_joining: Option<SinceJoining>,
    /// A caching allocator's segments at the end.
    pub cache: Option<Cache>,
    /// The same when its tensors peaked, if the recording sees its slabs.
    pub cache_at_peak: Option<Cache>,
    pub allocated_bytes: Bytes,
    pub freed_bytes: Bytes,
    /// The most that NVML showed on the card, for all processes.
    pub peak_device_used_bytes: Option<Bytes>,
    /// `None` if calls may have gone unseen, or if there are `unknown_sizes`.
    pub held: Option<Held>,
    /// If there are any, no sum of bytes in this heap is known.
    pub unknown_sizes: Option<UnknownSizes>,
    /// Everything that each site allocated over the run.
    pub allocating_sites: Vec<SiteShare>,
    /// In the order of their first occurrence.
    pub allocation_failures: Vec<FailedCalls>,
    pub free_failures: Vec<FailedCalls>,
    /// Requests for a kind of handle that the driver declined, and the program did without. They are no failures.
    pub probes: Vec<FailedCalls>,
    pub out_of_memory: Vec<OutOfMemoryReport>,
}

/// What is still known of a heap with blocks whose size the driver did not tell.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownSizes {
    /// How many such blocks it has had.
    pub blocks: u64,
    /// The sites that made them. The other sites' bytes are known.
    pub sites: BTreeSet<SiteKey>,
    /// All that was live at the end. `None` if calls may have gone unseen.
    pub live_sites: Option<Vec<SiteShare>>,
}

/// The figures that are right only if every call was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub peak: Holding,
    /// Where the true peak lies, if calls overlapped so that it may be another.
    pub peak_bounds: Option<PeakBounds>,
    pub peak_seconds: f64,
    pub peak_sites: Vec<SiteShare>,
    pub peak_tags: Vec<TagShare>,
    pub live: Holding,
    pub live_sites: Vec<SiteShare>,
    pub live_tags: Vec<TagShare>,
    pub timeline: Timeline,
    pub verdicts: Verdicts,
    pub open_slabs: OpenSlabs,
    pub managed: Option<ManagedReport>,
    pub tags: Vec<TagReport>,
    pub steps: Vec<StepReport>,
    /// `None` unless the recording has uses.
    pub savings: Option<Savings>,
    /// The most that allocations and pools are known to have taken from the card.
    pub peak_reserved: Option<Bytes>,
    /// From the reading with the most live bytes.
    pub peak_ledger: Option<Ledger>,
    /// From the last reading while the process was on the card.
    pub end_ledger: Option<Ledger>,
    /// One for each of the recording's `moments` that is known of this place.
    pub(crate) moments: Vec<KeptMoment>,
}

/// The part of the driver's heap that is slabs whose tensors have a heap of their own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenSlabs {
    pub allocations: u64,
    pub at_peak: Bytes,
    /// The sites that allocated nothing else.
    pub sites: BTreeSet<SiteKey>,
}

/// A heap's holders at a time or mark that the replay looked out for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeptMoment {
    pub when: When,
    pub seconds: f64,
    pub sites: Vec<SiteShare>,
    pub tags: Vec<TagShare>,
    pub ledger: Option<Ledger>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MomentReport<'a> {
    pub seconds: f64,
    pub live_bytes: Bytes,
    pub sites: &'a [SiteShare],
    pub tags: &'a [TagShare],
    /// From the nearest reading.
    pub ledger: Option<&'a Ledger>,
}

impl HeapReport {
    pub fn place(&self) -> Place {
        self.heap.place
    }

    /// The GPU that it stands for.
    pub fn gpu(&self) -> Option<DeviceIndex> {
        self.heap.gpu()
    }

    pub fn has_had_blocks(&self) -> bool {
        self.allocations > 0 || self.earlier_blocks > 0
    }

    /// The number of blocks at the end, which can be known where their bytes are not.
    pub fn live_blocks(&self) -> Option<u64> {
        Some(self.live_sites()?.iter().map(|share| share.holding.count).fold(0, u64::saturating_add))
    }

    pub fn live_sites(&self) -> Option<&[SiteShare]> {
        let held = self.held.as_ref().map(|held| &*held.live_sites);
        held.or_else(|| self.unknown_sizes.as_ref()?.live_sites.as_deref())
    }

    /// `None` if the site made blocks of unknown size.
    pub fn bytes_of(&self, share: &SiteShare) -> Option<Bytes> {
        let is_unknown =
            self.unknown_sizes.as_ref().is_some_and(|unknown| unknown.sites.contains(&share.site.key()));
        (!is_unknown).then_some(share.holding.bytes)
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

impl Held {
    /// The holders and the ledger at a moment. A time or mark must be one that the replay looked out for.
    pub fn at(&self, moment: &Moment) -> Option<MomentReport<'_>> {
        let (seconds, sites, tags, ledger) = match moment {
            Moment::Peak => (self.peak_seconds, &self.peak_sites, &self.peak_tags, &self.peak_ledger),
            Moment::End => {
                (self.timeline.duration.as_seconds(), &self.live_sites, &self.live_tags, &self.end_ledger)
            }
            Moment::At(when) => {
                let kept = self.moments.iter().find(|kept| kept.when == *when)?;
                (kept.seconds, &kept.sites, &kept.tags, &kept.ledger)
            }
        };
        let live_bytes = sites.iter().map(|share| share.holding.bytes).sum();
        Some(MomentReport { seconds, live_bytes, sites, tags, ledger: ledger.as_ref() })
    }

    /// How far the peak was above what was live at a ledger's reading.
    pub fn peak_above(&self, ledger: &Ledger) -> Bytes {
        self.peak.bytes - ledger.at_least(Entry::LiveAllocations) - ledger.managed_bytes
    }

    /// How much of its share of the peak a site no longer held at the end.
    pub(crate) fn given_back(&self, at_peak: &SiteShare) -> Bytes {
        let key = at_peak.site.key();
        let kept = self.live_sites.iter().find(|live| live.site.key() == key);
        at_peak.holding.bytes - kept.map_or(Bytes(0), |live| live.holding.bytes)
    }
}
