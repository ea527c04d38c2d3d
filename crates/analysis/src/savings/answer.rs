//! What could be changed, and what that would bring.

use std::sync::Arc;

use vramtrace_format::{Bytes, Holding, Nanos};

use crate::replay::Position;
use crate::{Site, Unlogged, Unseen};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Savings {
    /// Those that lower the peak by themselves, largest first.
    pub list: Vec<Saving>,
    /// Those that lower it only once others have been made.
    pub later: Vec<Saving>,
    /// The peak with all of both.
    pub least_peak: Bytes,
    /// What looked unused at the peak, and gets no advice. Largest first.
    pub withheld: Vec<Withheld>,
    /// If so, there is no advice at all.
    pub unlogged: Option<Unlogged>,
    /// From each change on, how much is live before its first use or after its last.
    pub(super) dead: Arc<[(Position, Bytes)]>,
}

/// The easiest to make first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SavingKind {
    NeverUsed,
    FreedLate,
    AllocatedEarly,
    IdleAcrossPeak,
}

/// One change to the code, for every time that the code runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Saving {
    pub kind: SavingKind,
    /// The line that makes the blocks, in the function that keeps them.
    pub site: Site,
    /// The user's own line above it, if it is a library's.
    pub called_from: Option<Site>,
    /// What that line binds, if these blocks are all that it keeps.
    pub variable: Option<String>,
    /// The functions below `site` that tell these blocks from the line's others.
    pub steps: Vec<String>,
    /// By how much the peak falls with this change alone.
    pub bytes: Bytes,
    /// The peak with this change and those listed before it. `None` far down a long list.
    pub peak_so_far: Option<Bytes>,
    /// What it frees at the highest moment at which it frees anything.
    pub blocks: Holding,
    /// That moment.
    pub time: Nanos,
    /// The allocation of the largest of those blocks.
    pub(crate) allocation: Position,
    /// The use after which they are idle, if they have had one.
    pub used_at: Option<Site>,
    /// The function that is called there, if the line goes on to allocate after that call.
    pub within_line: Option<String>,
    /// The next use, or the free. `None` if there is neither.
    pub until: Option<Site>,
    /// They are freed as this function returns, and `until` is its caller.
    pub on_return_of: Option<String>,
    /// The line that bounds the idle time uses them more than once, as in a loop.
    pub is_in_loop: bool,
    /// They were only ever filled, or copied to.
    pub is_never_read: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Withheld {
    pub why: WhyWithheld,
    pub blocks: Holding,
    /// The call that is to blame for the largest of them, or else its allocation.
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WhyWithheld {
    Unseen(Unseen),
    /// The same change to the code would hit other blocks, which are needed then or may be.
    Siblings,
    /// A stack is missing, or lacks its outer frames.
    NoStack,
}

impl Savings {
    /// The one to make first.
    pub fn first(&self) -> Option<&Saving> {
        self.list.first().or(self.later.first())
    }

    pub fn withheld_bytes(&self) -> Bytes {
        self.withheld.iter().map(|withheld| withheld.blocks.bytes).sum()
    }

    /// What is live after this many changes, and has not been used yet or will not be again. Only what has advice
    /// counts.
    pub(crate) fn dead_after(&self, changes: usize) -> Bytes {
        self.dead[..self.dead.partition_point(|(from, _)| *from < changes)]
            .last()
            .map_or(Bytes(0), |(_, dead)| *dead)
    }
}
