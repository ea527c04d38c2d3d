//! The moments that a program has named.

use serde::{Deserialize, Serialize};

use crate::{Holding, Nanos, Place, Reading, StackId, TagId};

/// How often each name was marked. It holds many more names than there are [`Marks`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MarkCounts {
    /// In the order in which they came.
    pub names: Vec<MarkCount>,
    /// There were too many names, and some are no longer listed.
    pub has_dropped_names: bool,
}

impl MarkCounts {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn of(&self, name: &str) -> Option<&MarkCount> {
        self.names.iter().find(|marked| marked.name == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MarkCount {
    pub name: String,
    /// These two are `None` if the name may have been dropped from the list before.
    pub count: Option<u64>,
    pub first: Option<Nanos>,
    pub last: Nanos,
}

/// The states at the marks of one name, which outlive the events. If the name has been dropped and has
/// come back, `count` and `first` are from then on: [`MarkCount`] has the whole run's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    pub name: String,
    pub count: u64,
    pub first: State,
    /// `None` until there is a second.
    pub latest: Option<State>,
}

/// Who held what at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub time: Nanos,
    pub places: Vec<Holders>,
    /// One for each device that has any.
    pub readings: Vec<Reading>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    pub place: Place,
    pub stacks: Vec<(StackId, Holding)>,
    pub tags: Vec<(TagId, Holding)>,
}
