//! What a report opens with, as data. `vramtrace-render` words it.

use vramtrace_format::{Bytes, Cache, DeviceIndex, Holding, HookProblem, ObjectKind, PeakBounds, Place};

use crate::log::{Growth, ProcessLog, Track};
use crate::{
    CachingAllocator, Cause, ContextPile, Culprit, Entry, FailedCalls, Failure, Heap, Lack, Leak, ObjectPile,
    OtherStream, PerStep, Pinner, Savings, Site, SiteShare, TagShare,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// `None` for one about the whole process, or about a log.
    pub heap: Option<Heap>,
    pub fact: Fact,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    OutOfMemory(Box<OutOfMemory>),
    /// A context or another driver object could not be created.
    NoRoomForObject {
        kind: ObjectKind,
        site: Site,
        attempts: u64,
        /// If objects of that kind had been piling up.
        pile: Option<ObjectPile>,
    },
    FailedFrees(Box<FailedCalls>),
    /// A leak, or what may be one.
    SiteGrowth(Box<SiteGrowth>),
    /// A leak whose blocks are virtual memory handles that were unmapped.
    UnreleasedHandles(Box<SiteGrowth>),
    /// With the object that they left no room for, if any.
    ContextsPileUp {
        pile: ContextPile,
        refused: Option<(ObjectKind, Site)>,
    },
    UnexplainedGrowth(UnexplainedGrowth),
    /// Unexplained memory rose late in the run, but not steadily.
    LateRise {
        bytes: Bytes,
    },
    /// In a log.
    DeviceGrowth {
        device: DeviceIndex,
        track: Track,
        growth: Growth,
        top_riser: Option<(ProcessLog, Bytes)>,
    },
    ObjectGrowth {
        kind: ObjectKind,
        site: Site,
        count: u64,
    },
    /// They grew in number, but the run cannot show whether they would go on.
    ObjectsInDoubt {
        kind: ObjectKind,
        site: Site,
        count: u64,
    },
    /// Modules pile up, in a recording that does not say whether they are the same code.
    UnidentifiedModules {
        site: Site,
        count: u64,
    },
    HostGrowth {
        resident: Bytes,
        bytes_per_second: f64,
        cgroup: Option<CgroupUse>,
    },
    /// The driver's pools.
    IdlePool {
        idle: Bytes,
        live: Bytes,
        grown_by: Option<Holder>,
    },
    FragmentedPool {
        idle: Bytes,
        live: Bytes,
        /// `None` for the end.
        seconds: Option<f64>,
        pinner: Pinner,
    },
    /// The pools grew far beyond all that was ever live in them.
    FreesOnAnotherStream {
        frees: Box<OtherStream>,
        most_reserved: Bytes,
        most_live: Bytes,
    },
    /// A framework's cache.
    IdleCache {
        cache: Cache,
        /// Otherwise it is as of the end.
        is_at_peak: bool,
    },
    /// With the most graph executables that were live, and where most came from.
    IdleGraphMemory {
        idle: Bytes,
        live: Bytes,
        executables: Option<(u64, Site)>,
    },
    SpareContexts {
        count: u64,
        bytes: Bytes,
        devices: Vec<DeviceIndex>,
        creators: Vec<(Site, u64)>,
    },
    RunFailed(Failure),
    /// Nothing was found, in a run that could have hidden a leak.
    Unproven(Lack),
    NoLeaks(NoLeaks),
    ClosedSlabs(ClosedSlabs),
    /// The program declared slabs, and reported no block inside them.
    SilentSubAllocator {
        name: String,
        bytes: Bytes,
    },
    ContextRemains {
        bytes: Bytes,
    },
    /// A pool gives its idle memory back whenever the program waits for the GPU, and then takes it again.
    PoolChurn {
        /// Of so many waits that were looked at, how many came after a fall, and their mean fall.
        waits: u64,
        after_falls: u64,
        fall: Bytes,
        threshold: Bytes,
        high_water: Bytes,
    },
    /// The heap's uses show how to lower its peak.
    Savings {
        peak: Bytes,
        savings: Box<Savings>,
    },
    Peak(Box<Peak>),
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    OutOfMemory,
    FailedFrees,
    Leak,
    UnexplainedGrowth,
    DeviceGrowth,
    ObjectGrowth,
    HostGrowth,
    RunFailed,
    /// Whether tensors leak cannot be told.
    ClosedSlabs,
    RecoveredOutOfMemory,
    FreesOnAnotherStream,
    SpareContexts,
    Inconclusive,
    NoLeaks,
    Savings,
    FragmentedPool,
    PoolChurn,
    IdlePool,
    IdleGraphMemory,
    ContextRemains,
    Peak,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub site: Site,
    pub holding: Holding,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutOfMemory {
    pub site: Site,
    pub request: Bytes,
    pub is_managed: bool,
    pub seconds: f64,
    pub free: Option<Bytes>,
    /// How often the program got past a shortage. `None` if it did not get past this one.
    pub recoveries: Option<u64>,
    /// For one that it did not get past: how many shortages with the same cause it had survived.
    pub earlier_recoveries: u64,
    /// The failures that followed before any recovery.
    pub fallout: u64,
    pub cause: Cause,
    pub cause_bytes: Bytes,
    pub culprit: Option<Culprit>,
    /// NVML has no figure for this process alone.
    pub may_count_neighbours: bool,
    /// Of the memory that has to be on the card.
    pub largest_holder: Option<Holder>,
    pub managed_holders: Vec<SiteShare>,
}

/// One site, or several that grow together.
#[derive(Clone, Debug, PartialEq)]
pub struct SiteGrowth {
    /// The site that gained most. Its `doubt` is that of all.
    pub leader: Leak,
    /// The tags that much of the leader's gain has.
    pub common_tags: Vec<TagShare>,
    /// Each site's gain, the leader's first. The figures below are for all of them.
    pub members: Vec<(Site, Bytes)>,
    pub bytes: Bytes,
    pub bytes_per_second: f64,
    pub per_step: Vec<PerStep>,
    pub seconds_until_full: Option<f64>,
    /// NVML has no figure for this process alone.
    pub may_count_neighbours: bool,
}

/// NVML's figure climbs, and the recorded allocations do not explain it.
#[derive(Clone, Debug, PartialEq)]
pub struct UnexplainedGrowth {
    pub bytes_per_second: f64,
    pub from_seconds: f64,
    pub to_seconds: f64,
    pub are_allocations_flat: bool,
    /// The ledger line that climbed, and where it got to.
    pub entry: Entry,
    pub reached: Bytes,
    pub objects: Vec<ObjectClimb>,
    /// The climb is in the card's figure, and no listing shows that it is this process's.
    pub may_count_neighbours: bool,
}

/// Driver objects whose number rose over the same time.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectClimb {
    pub kind: ObjectKind,
    pub before: u64,
    pub after: u64,
    pub top_creator: Option<Site>,
}

/// A caching allocator hands out parts of its slabs, and the recording does not see those.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClosedSlabs {
    pub allocator: CachingAllocator,
    /// Of the peak.
    pub bytes: Bytes,
    /// What the slabs gained, if they never stopped growing.
    pub gained: Option<Bytes>,
    /// If the recorder's hook stood down.
    pub problem: Option<HookProblem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CgroupUse {
    pub used: Bytes,
    pub limit: Bytes,
    pub seconds_until_full: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NoLeaks {
    pub allocations: u64,
    /// Of kernels and graphs. Zero if they were not counted.
    pub launches: u64,
    pub seconds: f64,
    /// What the sites with those verdicts hold.
    pub one_off: Bytes,
    pub plateau: Bytes,
    /// Some of the one-off memory could be slabs that the recording does not see inside.
    pub may_hide_slabs: bool,
    /// The recording began mid-run.
    pub has_earlier_memory: bool,
    pub cross_check: CrossCheck,
}

/// What is known of memory that no recorded allocation shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CrossCheck {
    NoGrowth,
    /// There is this much at the end, and it had stopped growing.
    Settled(Bytes),
    /// The recording sees only a framework's heap.
    NotCovered,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Peak {
    pub bytes: Bytes,
    /// `None` if the recording has one state, and no calls.
    pub seconds: Option<f64>,
    /// Where the true peak lies, if calls overlapped.
    pub bounds: Option<PeakBounds>,
    /// The part of it that was managed memory.
    pub managed: Bytes,
    pub largest_holder: Holder,
    /// `None` if next to nothing of the peak went again.
    pub passing: Option<Passing>,
    /// Recording uses could show which of those blocks are held for nothing.
    pub lacks_uses: bool,
    /// It leaves out the blocks from before the recording.
    pub is_joined: bool,
}

/// The part of a peak that is above the steady level.
#[derive(Clone, Debug, PartialEq)]
pub struct Passing {
    pub bytes: Bytes,
    /// Largest first.
    pub paths: Vec<PassingPath>,
    /// The largest paths, if there are several whose blocks are all of one size.
    pub equal_blocks: Option<Holding>,
    /// It is as large as what stays, in as many blocks, as an old model is beside its successor.
    pub is_like_a_reload: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PassingPath {
    pub site: Site,
    pub steps: Vec<String>,
    pub holding: Holding,
}

impl Finding {
    pub fn kind(&self) -> FindingKind {
        match &self.fact {
            Fact::OutOfMemory(shortage) if shortage.recoveries.is_some() => FindingKind::RecoveredOutOfMemory,
            Fact::OutOfMemory(_) | Fact::NoRoomForObject { .. } => FindingKind::OutOfMemory,
            Fact::ContextsPileUp { refused: Some(_), .. } => FindingKind::OutOfMemory,
            Fact::ContextsPileUp { refused: None, .. } => FindingKind::ObjectGrowth,
            Fact::UnreleasedHandles(_) => FindingKind::Leak,
            Fact::ObjectsInDoubt { .. } => FindingKind::Inconclusive,
            Fact::FragmentedPool { .. } => FindingKind::FragmentedPool,
            Fact::FreesOnAnotherStream { .. } => FindingKind::FreesOnAnotherStream,
            Fact::FailedFrees(_) => FindingKind::FailedFrees,
            Fact::SiteGrowth(growth) if growth.leader.doubt.is_none() => FindingKind::Leak,
            Fact::SiteGrowth(_) | Fact::LateRise { .. } | Fact::UnidentifiedModules { .. } => {
                FindingKind::Inconclusive
            }
            Fact::UnexplainedGrowth(_) => FindingKind::UnexplainedGrowth,
            Fact::DeviceGrowth { .. } => FindingKind::DeviceGrowth,
            Fact::ObjectGrowth { .. } => FindingKind::ObjectGrowth,
            Fact::HostGrowth { .. } => FindingKind::HostGrowth,
            Fact::IdlePool { .. } | Fact::IdleCache { .. } => FindingKind::IdlePool,
            Fact::IdleGraphMemory { .. } => FindingKind::IdleGraphMemory,
            Fact::SpareContexts { .. } => FindingKind::SpareContexts,
            Fact::NoLeaks(_) => FindingKind::NoLeaks,
            Fact::ClosedSlabs(_) | Fact::SilentSubAllocator { .. } => FindingKind::ClosedSlabs,
            Fact::RunFailed(_) => FindingKind::RunFailed,
            Fact::Unproven(_) => FindingKind::Inconclusive,
            Fact::ContextRemains { .. } => FindingKind::ContextRemains,
            Fact::PoolChurn { .. } => FindingKind::PoolChurn,
            Fact::Savings { .. } => FindingKind::Savings,
            Fact::Peak(_) => FindingKind::Peak,
        }
    }

    /// Its place in a report. That a run was short matters less than what its memory did.
    pub fn rank(&self) -> (FindingKind, bool) {
        match self.fact {
            Fact::Unproven(Lack::Repetition) => (FindingKind::ContextRemains, true),
            _ => (self.kind(), false),
        }
    }

    /// Whether it is about something that failed or grows.
    pub fn is_urgent(&self) -> bool {
        self.kind() <= FindingKind::HostGrowth
    }

    /// The line to look at.
    pub fn site(&self) -> Option<&Site> {
        match &self.fact {
            Fact::OutOfMemory(shortage) => Some(&shortage.site),
            Fact::NoRoomForObject { site, .. }
            | Fact::ObjectGrowth { site, .. }
            | Fact::UnidentifiedModules { site, .. } => Some(site),
            Fact::Unproven(Lack::RepetitionSince(site, _)) => Some(site),
            Fact::FailedFrees(failed) => Some(&failed.site),
            Fact::SiteGrowth(growth) | Fact::UnreleasedHandles(growth) => Some(&growth.leader.site),
            Fact::ObjectsInDoubt { site, .. } => Some(site),
            Fact::ContextsPileUp { pile, .. } => Some(&pile.creator),
            Fact::FragmentedPool { pinner, .. } => Some(&pinner.site),
            Fact::FreesOnAnotherStream { frees, .. } => Some(&frees.site),
            Fact::UnexplainedGrowth(growth) => {
                growth.objects.iter().find_map(|climb| climb.top_creator.as_ref())
            }
            Fact::IdlePool { grown_by, .. } => grown_by.as_ref().map(|holder| &holder.site),
            Fact::Savings { savings, .. } => savings.first().map(|saving| &saving.site),
            Fact::Peak(peak) => Some(&peak.largest_holder.site),
            _ => None,
        }
    }

    pub fn place(&self) -> Option<Place> {
        self.heap.as_ref().map(|heap| heap.place)
    }

    pub fn device(&self) -> Option<DeviceIndex> {
        match self.fact {
            Fact::DeviceGrowth { device, .. } => Some(device),
            _ => self.heap.as_ref()?.gpu_or_tensors(),
        }
    }
}

impl From<&SiteShare> for Holder {
    fn from(share: &SiteShare) -> Self {
        Self { site: share.site.clone(), holding: share.holding }
    }
}
