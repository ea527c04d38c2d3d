//! What would lower a heap's peak.

use serde::Serialize;
use vramtrace_analysis::{self as analysis, WhyWithheld};
use vramtrace_format::Bytes;

use super::codes::Code;
use super::common::{Blocks, Site, each};
use crate::sentences::savings;

/// A heap's own fields. All are `null` in a recording without uses.
#[derive(Default, Serialize)]
pub struct Savings<'a> {
    savings: Option<Vec<Saving<'a>>>,
    later_savings: Option<Vec<Saving<'a>>>,
    least_peak_bytes: Option<Bytes>,
    withheld: Option<Vec<Withheld<'a>>>,
    no_savings_because: Option<&'static str>,
}

impl<'a> Savings<'a> {
    pub fn new(of: &'a analysis::Savings) -> Self {
        Self {
            savings: Some(each(&of.list, Saving::new)),
            later_savings: Some(each(&of.later, Saving::new)),
            least_peak_bytes: Some(of.least_peak),
            withheld: Some(each(&of.withheld, Withheld::new)),
            no_savings_because: of.unlogged.map(Code::code),
        }
    }

    /// For a heap whose peak is unknown.
    pub fn none_is_certain() -> Self {
        let because = Some(analysis::Unlogged::Incomplete.code());
        Self { savings: Some(Vec::new()), no_savings_because: because, ..Self::default() }
    }
}

#[derive(Serialize)]
struct Saving<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    kind: &'static str,
    bytes: Bytes,
    peak_so_far_bytes: Option<Bytes>,
    blocks: Blocks,
    variable: Option<&'a str>,
    called_from: Option<Site<'a>>,
    used_at: Option<Site<'a>>,
    within_line: Option<&'a str>,
    until: Option<Site<'a>>,
    is_in_loop: bool,
    text: String,
}

impl<'a> Saving<'a> {
    fn new(of: &'a analysis::Saving) -> Self {
        Self {
            site: Site::new(&of.site),
            kind: of.kind.code(),
            bytes: of.bytes,
            peak_so_far_bytes: of.peak_so_far,
            blocks: Blocks::new(of.blocks),
            variable: of.variable.as_deref(),
            called_from: of.called_from.as_ref().map(Site::new),
            used_at: of.used_at.as_ref().map(Site::new),
            within_line: of.within_line.as_deref(),
            until: of.until.as_ref().map(Site::new),
            is_in_loop: of.is_in_loop,
            text: savings::advice(of),
        }
    }
}

#[derive(Serialize)]
struct Withheld<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    reason: &'static str,
    #[serde(flatten)]
    blocks: Blocks,
}

impl<'a> Withheld<'a> {
    fn new(of: &'a analysis::Withheld) -> Self {
        let reason = match of.why {
            WhyWithheld::Unseen(why) => why.code(),
            WhyWithheld::Siblings => "siblings",
            WhyWithheld::NoStack => "no_stack",
        };
        Self { site: Site::new(&of.site), reason, blocks: Blocks::new(of.blocks) }
    }
}
