//! The allocations that match a search, in an order.

use std::sync::Arc;

use vramtrace_format::{Bytes, Place};
use vramtrace_text::words;

use super::track::{Block, Origin};
use super::{Allocation, Exploration, Focus, Period, SiteId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Column {
    #[default]
    Start,
    Lifetime,
    Size,
    Site,
    Thread,
    Address,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// Words that must all match: text in the site, tags, thread or stream; an address inside the
    /// block, as `0x7f00`; a bound on its size, as `>1MiB` or `<4k`; or `is:live`.
    pub search: String,
    pub site: Option<SiteId>,
    /// Those live at a moment, or allocated in a range.
    pub focus: Option<Focus>,
    pub order: Column,
}

pub struct Rows {
    pub exploration: Arc<Exploration>,
    place: Place,
    /// Ascending. `None` for all, in the order of their allocation.
    indices: Option<Vec<u32>>,
    pub count: usize,
    pub bytes: Bytes,
}

enum Term {
    Text(String),
    Address(u64),
    Above(Bytes),
    Below(Bytes),
    Live,
}

impl Term {
    fn parse(word: &str) -> Self {
        let address = word.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let bound = |sign| word.strip_prefix(sign).and_then(words::parse_bytes);
        let known =
            address.map(Self::Address).or(bound('>').map(Self::Above)).or(bound('<').map(Self::Below));
        known.unwrap_or_else(|| if word == "is:live" { Self::Live } else { Self::Text(word.to_owned()) })
    }

    fn matches(&self, block: &Block) -> bool {
        match self {
            Self::Text(_) => true,
            Self::Address(address) => {
                address.checked_sub(block.address.0).is_some_and(|offset| offset < block.size.0)
            }
            Self::Above(size) => block.size > *size,
            Self::Below(size) => block.size < *size,
            Self::Live => block.is_live(),
        }
    }
}

/// A bound may have spaces in it, as the sizes in the table do: `> 1 MiB`.
fn terms(search: &str) -> Vec<Term> {
    let words: Vec<_> = search.split_whitespace().collect();
    let (mut terms, mut rest) = (Vec::new(), &words[..]);
    while let Some(first) = rest.first() {
        let is_bound =
            |count: &usize| matches!(Term::parse(&rest[..*count].join(" ")), Term::Above(_) | Term::Below(_));
        let count = (2..=rest.len().min(3)).rfind(is_bound);
        terms.push(count.map_or_else(|| Term::parse(first), |count| Term::parse(&rest[..count].join(" "))));
        rest = &rest[count.unwrap_or(1)..];
    }
    terms
}

impl Rows {
    /// `None` if the events of the focus are not there. Sorting millions takes seconds.
    pub fn new(exploration: Arc<Exploration>, place: Place, query: &Query) -> Option<Self> {
        let blocks = &Some(exploration.track(place))
            .filter(|_| exploration.exact().from <= exploration.recording.duration)?
            .blocks;
        let terms = terms(&query.search.to_lowercase());
        let is_everything =
            terms.is_empty() && (query.site, query.focus, query.order) == (None, None, Column::Start);
        let indices = if is_everything {
            None
        } else {
            Some(sorted(&exploration, place, query.order, matching(&exploration, place, query, &terms)?))
        };
        let (count, bytes) = match &indices {
            Some(indices) => (indices.len(), indices.iter().map(|index| blocks[*index as usize].size).sum()),
            None => (blocks.len(), blocks.iter().map(|block| block.size).sum()),
        };
        Some(Self { exploration, place, indices, count, bytes })
    }

    pub fn get(&self, row: usize) -> Allocation {
        self.exploration
            .track(self.place)
            .allocation(self.indices.as_ref().map_or(row, |indices| indices[row] as usize))
    }
}

fn matching(exploration: &Exploration, place: Place, query: &Query, terms: &[Term]) -> Option<Vec<u32>> {
    let track = exploration.track(place);
    let origin_matches = |origin: &Origin| {
        let id = exploration.sites.of_stack(origin.stack);
        let site = exploration.sites.get(id);
        let own = [
            site.description(),
            site.source_text.clone().unwrap_or_default(),
            exploration.thread_label(origin.thread),
            exploration.stream_label(origin),
        ];
        let tags = exploration.recording.summary.tags.of(origin.tags).map(ToString::to_string);
        let text = own.into_iter().chain(tags).collect::<Vec<_>>().join("\n").to_lowercase();
        query.site.is_none_or(|wanted| wanted == id)
            && terms.iter().all(|term| !matches!(term, Term::Text(word) if !text.contains(word)))
    };
    let origins: Vec<_> = track.origins.iter().map(origin_matches).collect();
    let matches = |index: &u32| {
        let block = &track.blocks[*index as usize];
        origins[block.origin as usize] && terms.iter().all(|term| term.matches(block))
    };
    let allocated_by = |time| track.blocks.partition_point(|block| block.start <= time) as u32;
    Some(match query.focus {
        None => (0..track.blocks.len() as u32).filter(matches).collect(),
        Some(Focus::Range(from, to)) if !exploration.exact().covers(Period { from, to }) => return None,
        Some(Focus::Range(from, to)) => (allocated_by(from)..allocated_by(to)).filter(matches).collect(),
        Some(moment) => {
            track.live_at(exploration.locate(place, moment)?.1).into_iter().filter(matches).collect()
        }
    })
}

fn sorted(exploration: &Exploration, place: Place, order: Column, mut indices: Vec<u32>) -> Vec<u32> {
    let track = exploration.track(place);
    let site_order = |origin: &Origin| {
        let site = exploration.sites.get(exploration.sites.of_stack(origin.stack));
        (site.file.as_deref().map(vramtrace_sites::file_name), site.line, site.function.as_deref())
    };
    let mut sites: Vec<_> = track.origins.iter().map(site_order).collect();
    sites.sort_unstable();
    let ranks: Vec<_> = track
        .origins
        .iter()
        .map(|origin| sites.partition_point(|site| *site < site_order(origin)) as u64)
        .collect();
    let key = |block: &Block| match order {
        Column::Start => block.start.0,
        Column::Lifetime => (block.end - block.start).0,
        Column::Size => block.size.0,
        Column::Site => ranks[block.origin as usize],
        Column::Thread => track.origins[block.origin as usize].thread.0.into(),
        Column::Address => block.address.0,
    };
    // In place, since a copy of the keys would be a quarter of the whole index.
    indices.sort_unstable_by_key(|index| (key(&track.blocks[*index as usize]), *index));
    indices
}
