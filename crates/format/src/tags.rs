//! What a program says of its own allocations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Holding, Level, TagId, TagSetId};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

impl Tag {
    /// The key of an allocation's name.
    pub const NAME: &str = "name";
    /// The key on a slab. Its value is the name of the sub-allocator that owns it.
    pub const SLAB: &str = "slab";
    /// The key of a `tracing` span. Its values add up, where those of other keys replace each other.
    pub const SPAN: &str = "span";
    /// The value for all that came after a key had reached its limit of values.
    pub const OTHER: &str = "(other)";
    /// The value on blocks that lost their own, there being too many combinations. The key's other
    /// values then count too little. As a key, it says that of all keys.
    pub const DROPPED: &str = "(dropped)";

    pub fn new(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), value: value.to_owned() }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.key, self.value)
    }
}

/// Every tag that a run has used, and the sets in which they came.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tags {
    pub list: Vec<Tag>,
    /// Sorted.
    pub sets: Vec<(TagSetId, Vec<TagId>)>,
}

impl Tags {
    pub fn get(&self, id: TagId) -> Option<&Tag> {
        self.list.get(id.0 as usize)
    }

    pub fn find(&self, tag: &Tag) -> Option<TagId> {
        self.list.iter().position(|known| known == tag).map(|index| TagId(index as u32))
    }

    /// `None` for a set that has not been defined.
    #[inline]
    pub fn members(&self, set: TagSetId) -> Option<&[TagId]> {
        Some(&self.sets[self.sets.binary_search_by_key(&set, |(id, _)| *id).ok()?].1)
    }

    pub fn of(&self, set: TagSetId) -> impl Iterator<Item = &Tag> {
        self.members(set).into_iter().flatten().filter_map(|id| self.get(*id))
    }
}

/// The blocks with one tag in one place. The fields are as for a stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TagSummary {
    pub tag: TagId,
    pub allocated: Holding,
    pub live: Holding,
    pub at_peak: Holding,
    pub most: Bytes,
    pub levels: Vec<Level>,
}

/// What a program expects the blocks with one tag to hold at the peak.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TagEstimate {
    pub tag: Tag,
    pub bytes: Bytes,
}
