//! Bytes by stack and tags, as a heap profile has them.

use std::collections::BTreeMap;

use vramtrace_format::{Call, Holding, Place, StackId, Tag, TagSetId};

use crate::site_index::SiteIndex;
use crate::walk::{Happening, TimedEvent};
use crate::{OwnershipRules, Recording, Report, StackLine, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub place: Place,
    pub stack: Vec<StackLine>,
    pub tags: Vec<Tag>,
    /// In a profile of leak candidates.
    pub verdict: Option<Verdict>,
    /// Growth can be negative.
    pub bytes: i64,
    pub blocks: i64,
}

pub struct Profiler<'a> {
    recording: &'a Recording,
    sites: SiteIndex<'a>,
}

type Sums = BTreeMap<(Place, StackId, TagSetId), (i64, i64)>;

impl<'a> Profiler<'a> {
    pub fn new(recording: &'a Recording, rules: &'a OwnershipRules) -> Self {
        Self { recording, sites: SiteIndex::new(&recording.catalog, rules) }
    }

    /// Each place at its own peak, which outlives its events.
    pub fn at_peak(&self) -> Vec<Sample> {
        let mut sums = Sums::new();
        for place in &self.recording.summary.places {
            for stack in &place.stacks {
                add(&mut sums, (place.place, stack.stack, TagSetId::NONE), stack.at_peak, 1);
                for (tags, holding) in &stack.tagged_at_peak {
                    add(&mut sums, (place.place, stack.stack, *tags), *holding, 1);
                    add(&mut sums, (place.place, stack.stack, TagSetId::NONE), *holding, -1);
                }
            }
        }
        self.samples(sums)
    }

    /// Each place at its highest in a span. `walk` goes through that, and is called twice.
    pub fn at_highest<E, W: Iterator<Item = Result<TimedEvent, E>>>(
        &self,
        walk: impl Fn() -> Result<W, E>,
    ) -> Result<Vec<Sample>, E> {
        let mut highest = BTreeMap::new();
        for (position, event) in walk()?.enumerate() {
            let event = event?;
            if let Some((block, _)) = change(&event) {
                let high = highest.entry(block.place).or_insert((event.level, position));
                *high = if event.level > high.0 { (event.level, position) } else { *high };
            }
        }
        self.sum(walk()?, |position, block, _| {
            highest.get(&block.place).is_some_and(|(_, last)| position <= *last)
        })
    }

    pub fn at_end<E>(&self, events: impl Iterator<Item = Result<TimedEvent, E>>) -> Result<Vec<Sample>, E> {
        self.sum(events, |_, _, _| true)
    }

    /// The end of a span, less its start.
    pub fn change<E>(&self, events: impl Iterator<Item = Result<TimedEvent, E>>) -> Result<Vec<Sample>, E> {
        self.sum(events, |_, _, event| !matches!(event.what, Happening::Live(_)))
    }

    /// What each leak candidate gained between warm-up and shutdown, on its main stack.
    pub fn gains(report: &Report) -> Vec<Sample> {
        let leaks = report.own_heaps().flat_map(|memory| {
            memory.held.iter().flat_map(|held| &held.verdicts.leaks).map(|leak| (memory.place(), leak))
        });
        leaks
            .map(|(place, leak)| Sample {
                place,
                stack: leak.stack.clone(),
                tags: Vec::new(),
                verdict: Some(leak.verdict),
                bytes: signed(leak.bytes.0),
                blocks: signed(leak.count.unwrap_or(0)),
            })
            .collect()
    }

    fn sum<E>(
        &self,
        events: impl Iterator<Item = Result<TimedEvent, E>>,
        counts: impl Fn(usize, &Call, &TimedEvent) -> bool,
    ) -> Result<Vec<Sample>, E> {
        let mut sums = Sums::new();
        for (position, event) in events.enumerate() {
            let event = event?;
            if let Some((block, sign)) = change(&event).filter(|(block, _)| counts(position, block, &event)) {
                add(&mut sums, (block.place, block.stack, block.tags), Holding::block(block.size), sign);
            }
        }
        Ok(self.samples(sums))
    }

    fn samples(&self, sums: Sums) -> Vec<Sample> {
        let sample = |((place, stack, tags), (bytes, blocks))| Sample {
            place,
            stack: self.sites.attribution.stack_lines(stack),
            tags: self.recording.summary.tags.of(tags).cloned().collect(),
            verdict: None,
            bytes,
            blocks,
        };
        // A slab is there as the tensors in it.
        let counts = |((place, stack, _), sum): &((Place, StackId, TagSetId), _)| {
            *sum != (0, 0) && !self.recording.is_open_slab(*place, *stack)
        };
        sums.into_iter().filter(counts).map(sample).collect()
    }
}

fn change(event: &TimedEvent) -> Option<(&Call, i64)> {
    match &event.what {
        Happening::Live(block) | Happening::Allocated(block) => Some((block, 1)),
        Happening::Freed { block, .. } => Some((block, -1)),
        _ => None,
    }
}

fn add(sums: &mut Sums, key: (Place, StackId, TagSetId), holding: Holding, sign: i64) {
    let (bytes, blocks) = sums.entry(key).or_default();
    (*bytes, *blocks) = (
        bytes.saturating_add(sign * signed(holding.bytes.0)),
        blocks.saturating_add(sign * signed(holding.count)),
    );
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
