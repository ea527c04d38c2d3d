//! What can be said of one site's memory.

use vramtrace_format::{Bytes, Holding};

use crate::{Site, StackLine, TagShare};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Growing,
    #[default]
    Inconclusive,
    /// A cache that filled.
    Plateau,
    /// Weights, or a workspace.
    OneOff,
}

/// A site that grows, or may.
#[derive(Clone, Debug, PartialEq)]
pub struct Leak {
    pub site: Site,
    pub steps: Vec<String>,
    pub verdict: Verdict,
    pub doubt: Option<Doubt>,
    /// It grew until the program turned to other work.
    pub stopped_with_its_work: bool,
    /// If the uses of its blocks bear on the verdict.
    pub reread: Option<Reread>,
    /// What it gained between warm-up and shutdown.
    pub bytes: Bytes,
    /// `None` if its blocks are replaced by larger ones, and do not accumulate.
    pub count: Option<u64>,
    pub bytes_per_second: Option<f64>,
    pub per_step: Vec<PerStep>,
    /// The tags of the blocks that it gained.
    pub tags: Vec<TagShare>,
    pub seconds_until_full: Option<f64>,
    pub from_seconds: f64,
    pub to_seconds: f64,
    /// The floor rose in `rises` of the `windows` since it began to.
    pub rises: usize,
    pub windows: usize,
    /// Where its survivors were freed in the end.
    pub held_by: Option<FreeSite>,
    /// If they never were.
    pub never_freed: Option<Ages>,
    /// Where the blocks that did not survive were freed.
    pub siblings_freed_by: Option<FreeSite>,
    pub nvml: Confirmation,
    pub nvml_rise_bytes: Option<Bytes>,
    /// Sites that grow together have the same.
    pub group: usize,
    pub stack: Vec<StackLine>,
}

/// The older of the blocks that a site gained, and how many of them were read in the later half of their lives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reread {
    pub blocks: u64,
    pub read_again: u64,
}

/// Whether the program repeated its cycle often enough, after its last gain, for a leak to have shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Repetition {
    Enough,
    #[default]
    TooLittle,
    /// It had, until this site kept this much.
    TooLittleSince(Site, Bytes),
}

/// A site that holds memory and has stopped growing.
#[derive(Clone, Debug, PartialEq)]
pub struct Settled {
    pub site: Site,
    pub verdict: Verdict,
    pub holding: Holding,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FreeSite {
    pub is_pythons_shutdown: bool,
    pub site: Site,
    /// The Rust value whose drop made the free.
    pub dropped_type: Option<String>,
}

/// At the end of the recording, to the nearest window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ages {
    pub oldest_seconds: f64,
    pub youngest_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    Confirmed,
    /// It is filling memory that its pool had already reserved.
    InsidePool,
    TooSmall,
    NotConfirmed,
    /// There are too few readings.
    Unknown,
}

/// Why a run is not enough to judge a site by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    TooFewSteps,
    JustBegan,
    JustStopped,
    Slowing,
    /// It grew from the start of the run, with little else going on.
    LikeLoading,
    /// Several blocks are regrown in step, or all went by the free that had emptied the site before.
    LikeOneRequest,
    /// None of it outlived the outermost step that it belongs to.
    WithinOneStep,
    /// It grew with the layers of a model, or as other blocks went.
    LikeOnePass,
    /// It frees its blocks, and the ones that it holds may be explained by more traffic or long lives.
    LikeLoad,
    /// It gained with the first request and then now and again, as a free list or a cache does.
    LikeCache,
    /// It grew after warm-up, stopped long ago, and has not freed those blocks.
    Stopped,
    /// Its blocks are read again, so it is a cache. It may have no limit.
    ReadAgain,
    /// Blocks from before the recording went as fast as it gained.
    ReplacesEarlier,
}

impl Doubt {
    /// Whether it offers another cause for the growth, and does not just lack evidence.
    pub(super) fn explains_growth(self) -> bool {
        matches!(self, Self::LikeLoading | Self::LikeOnePass | Self::LikeOneRequest)
    }
}

/// What a site kept for each step of one name.
#[derive(Clone, Debug, PartialEq)]
pub struct PerStep {
    pub step: String,
    /// The mean over `count` steps: from the first that left something until the site held most.
    pub bytes: Bytes,
    pub count: u64,
}
