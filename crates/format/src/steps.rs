//! Requests, batches, tokens: units of work that a program has pointed out. A block belongs to the
//! step in which it was allocated, and to the steps around that one.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Holding, Nanos, Place, Series, StackId, StepId, TagSetId};

/// A set of kinds of step, with one bit for each position in [`Steps::kinds`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepKinds(pub u16);

impl StepKinds {
    pub const CAPACITY: usize = u16::BITS as usize;

    /// False if it was there already.
    pub fn insert(&mut self, kind: usize) -> bool {
        let is_new = !self.contains(kind);
        self.0 |= 1 << kind;
        is_new
    }

    pub fn contains(self, kind: usize) -> bool {
        kind < Self::CAPACITY && self.0 >> kind & 1 == 1
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepStart {
    pub id: StepId,
    pub parent: StepId,
    pub name: String,
    pub tags: TagSetId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Steps {
    pub kinds: Vec<StepKind>,
    pub open: Vec<OpenStep>,
}

/// The steps of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepKind {
    pub name: String,
    pub ended: u64,
    /// Those of them that were inside no other.
    pub ended_outermost: u64,
    pub places: Vec<StepFigures>,
}

/// What the ended steps of one kind did in one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepFigures {
    pub place: Place,
    pub sum_of_peaks: Bytes,
    pub highest: HighestStep,
    /// The blocks that have outlived their step and are still live.
    pub held: Bytes,
    /// `held` as each step ended, with the count of steps then.
    pub held_by_step: Series<(u64, Bytes)>,
    /// Sorted.
    pub stacks: Vec<Outlived>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HighestStep {
    pub peak: Bytes,
    pub began: Nanos,
    pub tags: TagSetId,
}

/// The blocks of one stack that were live when their step ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outlived {
    pub stack: StackId,
    pub total: Holding,
    pub held: Holding,
    /// What has been freed since step number `freed_after` ended, so that shutdown can be left out.
    pub freed_lately: Holding,
    pub freed_after: u64,
    /// How many steps left such blocks, and the numbers of the first and the last, from one.
    pub steps: u64,
    pub first_step: u64,
    pub last_step: u64,
    /// The sum of all their numbers, which tells whether they came evenly.
    pub sum_of_steps: u64,
    /// The most that was held as a step ended, with that step's number and `steps` then.
    pub most: Holding,
    pub most_at_step: u64,
    pub most_after_steps: u64,
}

impl Outlived {
    /// What was still held when the last of the `ended` steps did.
    pub fn held_after(&self, ended: u64) -> Holding {
        let mut held = self.held;
        if self.freed_after == ended {
            held += self.freed_lately;
        }
        held
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenStep {
    pub id: StepId,
    pub parent: StepId,
    /// A position in [`Steps::kinds`].
    pub kind: u8,
    pub began: Nanos,
    pub tags: TagSetId,
    pub places: Vec<StepLevel>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepLevel {
    pub place: Place,
    pub live: Bytes,
    pub peak: Bytes,
}
