//! One row of the table: an estimate, the actual figure, and the error.

use vramtrace_estimate::{Component, Expectation, Subject};
use vramtrace_format::{Bytes, Holding, Tag};

use crate::diff::difference;
use crate::{Entry, Site, SiteShare, Via};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub name: RowName,
    pub component: Option<Component>,
    pub estimate_bytes: Option<Bytes>,
    pub actual_bytes: Option<Bytes>,
    /// The actual less the estimate. `None` if that would say nothing.
    pub error_bytes: Option<i64>,
    pub meaning: Meaning,
    pub basis: Option<Basis>,
    /// Where the excess is, if there is one.
    pub lines: Vec<Line>,
    pub remarks: Vec<Remark>,
}

/// What a row's actual figure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Demand,
    /// The run ended before it had all that it wanted.
    LowerBound,
    /// What an engine set aside, whatever it went on to need.
    Budget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Tags,
    Lifetimes,
    Ledger,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowName {
    /// A component, or a tag that the estimate names.
    Subject(Subject),
    Leaks,
    /// Blocks that look like a component whose other blocks have tags.
    Untagged,
    CublasWorkspaces,
    UnusedKvBudget,
    /// What a failed request would have added to the peak.
    Refused,
    /// The driver's peak above that of the tensors: idle slabs, rounding, and blocks that are no tensors.
    BesideTensors,
    Ledger(Entry),
    Requested,
    WholeProcess,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    NoBlockHasTheTag,
    RoomForTokens {
        bytes: Bytes,
        tokens: u64,
    },
    /// The excess is among the row's lines, and there is no telling where.
    SpreadOverLines,
    MoreBlocks {
        found: u64,
        expected: u64,
    },
    /// As if it were kept in a wider type.
    Multiple(u64),
    HigherAtAnotherTime {
        tag: Tag,
        bytes: Bytes,
    },
    /// This much of the whole process is not allocations.
    NotAllocations(Bytes),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub site: Site,
    /// `None` if the excess is somewhere among the row's lines, and there is no telling where.
    pub excess_bytes: Option<Bytes>,
    /// What it held of this component at the peak. `None` for a line that grew a pool.
    pub holding: Option<Holding>,
    pub via: Vec<Via>,
}

impl Line {
    pub(super) fn new(share: &SiteShare, excess_bytes: Option<Bytes>) -> Self {
        Self { site: share.site.clone(), excess_bytes, holding: Some(share.holding), via: share.via.clone() }
    }
}

impl Row {
    /// `spare` is the part of `actual` that is no miss.
    pub(super) fn new(
        name: RowName,
        estimate: Option<Bytes>,
        actual: Option<Bytes>,
        meaning: Meaning,
        spare: i64,
    ) -> Self {
        let error =
            estimate.zip(actual).map(|(estimate, actual)| difference(estimate, actual).saturating_sub(spare));
        let error_bytes = error.filter(|error| match meaning {
            Meaning::Demand => true,
            Meaning::LowerBound => *error > 0,
            Meaning::Budget => false,
        });
        Self {
            name,
            estimate_bytes: estimate,
            actual_bytes: actual,
            error_bytes,
            meaning,
            component: None,
            basis: None,
            lines: Vec::new(),
            remarks: Vec::new(),
        }
    }

    /// For something that `expectation` may not name.
    pub(super) fn beside(
        expectation: &Expectation,
        name: RowName,
        estimate: Option<Bytes>,
        actual: Option<Bytes>,
        meaning: Meaning,
    ) -> Self {
        let implied = estimate.or(expectation.lists_everything().then_some(Bytes(0)));
        Self { estimate_bytes: estimate, ..Self::new(name, implied, actual, meaning, 0) }
    }
}
