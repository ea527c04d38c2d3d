//! What a shortage can be put down to.

use vramtrace_format::{Bytes, ObjectKind};

use crate::contexts::ContextPile;
use crate::pools::{OtherStream, Pinner};
use crate::{Site, SiteShare};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    HugeRequest,
    Leak,
    /// A line kept ever larger buffers, too few to prove a leak.
    StrandedBuffers,
    /// Short-lived blocks, far above the program's usual level.
    Burst,
    /// Half the card is at sites that grew until the failure, and may have been loading.
    StillGrowing,
    Contexts,
    IdlePool,
    /// A pool or a caching allocator had enough, but in pieces.
    Fragmentation,
    /// A pool had enough, but it was freed on a stream that the request was not ordered after.
    OtherStream,
    GraphMemory,
    /// The program's managed memory had moved to the card.
    Managed,
    /// What the process had before the recording joined it.
    Earlier,
    Neighbour,
    Unexplained,
    /// What the program holds on purpose does not fit.
    WorkingSet,
    /// What is known to be on the card comes nowhere near filling it.
    Unknown,
}

/// The lines behind a cause.
#[derive(Clone, Debug, PartialEq)]
pub enum Culprit {
    Leak(Site),
    /// Each of its blocks is larger than the one before.
    EverLarger(SiteShare),
    /// It opens other processes' memory and never closes it.
    Importer(Site),
    /// With what the heap usually holds. Largest first.
    Burst {
        usual: Bytes,
        holders: Vec<SiteShare>,
    },
    /// Of the lines that may have been leaking, it gained most.
    Gainer {
        site: Site,
        bytes: Bytes,
        from_seconds: f64,
        to_seconds: f64,
    },
    Contexts(ContextPile),
    Objects(ObjectPile),
    Pinner(Pinner),
    OtherStream(OtherStream),
}

/// Driver objects that one line kept creating.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectPile {
    pub kind: ObjectKind,
    pub count: u64,
    pub creator: Site,
}

impl Culprit {
    pub fn site(&self) -> Option<&Site> {
        match self {
            Self::Leak(site) | Self::Importer(site) | Self::Gainer { site, .. } => Some(site),
            Self::EverLarger(share) => Some(&share.site),
            Self::Burst { holders, .. } => holders.first().map(|share| &share.site),
            Self::Contexts(pile) => Some(&pile.creator),
            Self::Objects(pile) => Some(&pile.creator),
            Self::Pinner(pinner) => Some(&pinner.site),
            Self::OtherStream(frees) => Some(&frees.site),
        }
    }
}

/// Something that was on the card, and how much it took.
pub struct Suspect {
    pub cause: Cause,
    pub bytes: Bytes,
    pub culprit: Option<Culprit>,
}

impl Suspect {
    pub fn new(cause: Cause, bytes: Bytes) -> Self {
        Self { cause, bytes, culprit: None }
    }
}
