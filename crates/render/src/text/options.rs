//! How much of a report to show.

use vramtrace_analysis::Moment;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The sites in each list.
    pub top: usize,
    /// The largest stack of each site.
    pub stacks: bool,
    /// A moment to show the holders and the ledger at.
    pub at: Option<&'a Moment>,
}
