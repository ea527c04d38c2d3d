//! A stretch of events in brief, from which a timeline is drawn without decoding them.

use serde::{Deserialize, Serialize};

use crate::{Bytes, EventIndex, Nanos, Place, Reading, StackId};

/// The events since the stretch before.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stretch {
    pub head: StretchHead,
    pub body: StretchBody,
}

/// What can be read without decompressing the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StretchHead {
    pub from: Nanos,
    pub end: Progress,
    /// The most that was live in each heap.
    pub highs: Vec<(Place, Bytes)>,
}

/// How far a run had got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub time: Nanos,
    pub events: EventIndex,
    pub marks: u64,
    pub readings: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StretchBody {
    pub fullest: Vec<Fullest>,
    /// The latest of each heap that had one.
    pub readings: Vec<(Place, Reading)>,
}

/// The first moment at which a heap was at its high.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fullest {
    pub place: Place,
    pub time: Nanos,
    pub stacks: Vec<(StackId, Bytes)>,
}

impl StretchHead {
    pub fn high(&self, place: Place) -> Bytes {
        self.highs.iter().find(|(other, _)| *other == place).map_or(Bytes(0), |(_, high)| *high)
    }
}
