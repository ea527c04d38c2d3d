//! The parts of a document. All text is plain, and may be the user's.

use vramtrace_analysis::{Site, StackLine};
use vramtrace_format::{Bytes, Nanos, Place};
use vramtrace_text::words::counted;

use crate::sentences::Wording;

pub enum Block<'a> {
    Title(String),
    Section(String),
    Heading(String),
    Warning(String),
    Text(String),
    Finding {
        kind: String,
        is_urgent: bool,
        wording: Wording,
        site: Option<&'a Site>,
    },
    /// Each with the name of its field in the JSON.
    Figures(Vec<(&'static str, &'static str, Cell<'a>)>),
    Table {
        headings: &'static [&'static str],
        rows: Vec<Vec<Cell<'a>>>,
    },
    /// A heap's timeline and flame graph.
    Pictures(Place),
}

pub enum Cell<'a> {
    Text(String),
    /// `None` if it is unknown.
    Size(Option<Bytes>),
    Change(Option<i64>),
    Count(u64),
    /// A part, and the whole.
    Share(Bytes, Bytes),
    /// With a stack that leads to it, or an empty one.
    Site(&'a Site, &'a [StackLine]),
    Curve(Vec<(Nanos, Bytes)>),
}

impl Cell<'_> {
    pub fn is_figure(&self) -> bool {
        matches!(self, Self::Size(_) | Self::Change(_) | Self::Count(_) | Self::Share(..))
    }
}

/// The first `limit` rows, and a word on the rest. Nothing if there are none.
pub fn table<'a>(
    heading: Option<String>,
    headings: &'static [&'static str],
    rows: impl ExactSizeIterator<Item = Vec<Cell<'a>>>,
    limit: usize,
) -> Vec<Block<'a>> {
    let count = rows.len();
    let more = (count > limit)
        .then(|| Block::Text(format!("{} left out.", counted((count - limit) as u64, "more row"))));
    let table = Block::Table { headings, rows: rows.take(limit).collect() };
    heading.map(Block::Heading).into_iter().chain([table]).chain(more).filter(|_| count > 0).collect()
}
