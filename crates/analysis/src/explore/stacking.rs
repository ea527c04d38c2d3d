//! Live bytes over time, split into a few bands. Each slice shows the fullest moment of its span,
//! so no spike is lost and the bands add up to a level that really was.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use vramtrace_format::{Bytes, Nanos, Place, Stream, TagId, ThreadId};

use super::overview::Bucket;
use super::track::Track;
use super::track::{GROUP_LENGTH, Origin};
use super::{Exploration, FEATURED, SiteId};
use super::{Lens, Period};
use crate::Verdict;
use vramtrace_format::StackId;

/// The featured ones, and one for the rest.
pub const BANDS: usize = FEATURED + 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Site,
    /// By the values of one key.
    Tag(String),
    Thread,
    Stream,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    pub label: String,
    /// Which of the colours it has. `None` for the rest.
    pub slot: Option<usize>,
    pub site: Option<SiteId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slice {
    /// When the span was fullest. `None` in the coarse history, where each band is its floor and
    /// whatever came and went is in the last.
    pub time: Option<Nanos>,
    pub bytes: [Bytes; BANDS],
    /// How much of that has not been used yet, or will not be again. Zero without uses.
    pub dead: Bytes,
}

impl Slice {
    pub fn total(&self) -> Bytes {
        self.bytes.into_iter().sum()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Site(SiteId),
    Tag(TagId),
    Thread(ThreadId),
    /// A per-thread stream is another one on each thread.
    Stream(Stream, Option<ThreadId>),
}

pub struct Stacking {
    exploration: Arc<Exploration>,
    place: Place,
    /// That of the place, or the part of it that the lens lets through.
    track: Track,
    /// What the lens takes off each band.
    steady: [Bytes; BANDS],
    /// For a large file, the buckets of each overview.
    overviews: Vec<Vec<(Period, Slice)>>,
    shows_one_site: bool,
    /// From the bottom up. The last is the rest.
    pub bands: Vec<Band>,
    band_of_origin: Vec<u8>,
    /// Before each group of changes, and at the end.
    levels: Vec<[Bytes; BANDS]>,
    /// For each band but the last, by window.
    floors: Vec<Vec<Bytes>>,
}

impl Stacking {
    /// Goes through all the place's events, once by site and twice otherwise.
    /// `selected` gets a band, even if it is small.
    pub fn new(
        exploration: Arc<Exploration>,
        place: Place,
        grouping: &Grouping,
        lens: Lens,
        selected: Option<SiteId>,
    ) -> Self {
        let is_shown =
            |stack: StackId| !matches!(lens, Lens::Site(site) if site != exploration.sites.of_stack(stack));
        let track = &match lens {
            Lens::Site(_) => exploration.track(place).filtered(|origin| is_shown(origin.stack)),
            _ => exploration.track(place).clone(),
        };
        let keys: Vec<_> =
            track.origins.iter().map(|origin| key_of(&exploration, origin, grouping)).collect();
        let chosen = match grouping {
            Grouping::Site => match lens {
                Lens::Site(site) => vec![Key::Site(site)],
                _ => featured_sites(&exploration, place, selected),
            },
            Grouping::Tag(key) => largest_tags(&exploration, place, key),
            Grouping::Thread | Grouping::Stream => largest(&exploration, place, &keys),
        };
        let band_of = |key: &Option<Key>| {
            chosen.iter().position(|chosen| Some(*chosen) == *key).unwrap_or(chosen.len()) as u8
        };
        let rest = Band {
            label: if let Grouping::Tag(_) = grouping { "other or none" } else { "other" }.to_owned(),
            slot: None,
            site: None,
        };
        let band_of_stack =
            |stack: StackId| usize::from(band_of(&Some(Key::Site(exploration.sites.of_stack(stack)))));
        let mut steady = [Bytes(0); BANDS];
        if lens == Lens::AboveSteady && *grouping == Grouping::Site {
            exploration
                .steady(place)
                .into_iter()
                .for_each(|(stack, held)| steady[band_of_stack(stack)] += held.bytes);
        }
        let bucket = |Bucket { period, fullest }: &Bucket| {
            let mut slice = Slice { time: Some(fullest.time), bytes: [Bytes(0); BANDS], dead: Bytes(0) };
            fullest
                .stacks
                .iter()
                .filter(|(stack, _)| is_shown(*stack))
                .for_each(|(stack, held)| slice.bytes[band_of_stack(*stack)] += *held);
            (*period, slice)
        };
        let overviews = exploration
            .overviews
            .iter()
            .map(|overview| overview.buckets.get(&place).into_iter().flatten().map(bucket).collect());
        let mut stacking = Self {
            bands: chosen
                .iter()
                .enumerate()
                .map(|(rank, key)| band(&exploration, *key, rank))
                .chain([rest])
                .collect(),
            band_of_origin: keys.iter().map(band_of).collect(),
            floors: chosen.iter().map(|key| floors(&exploration, place, *key)).collect(),
            levels: Vec::with_capacity(track.changes.len() / GROUP_LENGTH + 1),
            exploration: exploration.clone(),
            place,
            track: track.clone(),
            steady,
            overviews: overviews.collect(),
            shows_one_site: matches!(lens, Lens::Site(_)),
        };
        let mut level = [Bytes(0); BANDS];
        for start in (0..=track.changes.len()).step_by(GROUP_LENGTH) {
            stacking.levels.push(level);
            level = stacking.replay(level, start..(start + GROUP_LENGTH).min(track.changes.len()));
        }
        stacking
    }

    /// One for each span between two neighbouring `edges`. `None` after the end of the run.
    pub fn slices(&self, edges: &[Nanos]) -> Vec<Option<Slice>> {
        let (track, exact) = (&self.track, self.exploration.exact());
        let positions: Vec<_> = edges.iter().map(|edge| track.position_at(*edge)).collect();
        let savings =
            self.exploration.memory(self.place).and_then(|memory| memory.held.as_ref()?.savings.as_ref());
        let slice = |(span, positions): (&[Nanos], &[usize])| match span[0] {
            from if from > self.exploration.recording.duration => None,
            from if !exact.contains(from) => {
                self.surveyed_slice(from, span[1]).or_else(|| self.coarse_slice(from, span[1]))
            }
            from => {
                let position = track.high(positions[0]..positions[1]).position;
                let time = if position > positions[0] { track.time_of(position - 1) } else { from };
                let group = position / GROUP_LENGTH;
                Some(Slice {
                    time: Some(time),
                    bytes: self.replay(self.levels[group], group * GROUP_LENGTH..position),
                    dead: savings
                        .filter(|_| !self.shows_one_site)
                        .map_or(Bytes(0), |savings| savings.dead_after(position)),
                })
            }
        };
        let above_steady = |mut slice: Slice| {
            slice.bytes.iter_mut().zip(self.steady).for_each(|(band, steady)| *band -= steady);
            Slice { dead: slice.dead.min(slice.total()), ..slice }
        };
        edges.windows(2).zip(positions.windows(2)).map(|column| slice(column).map(above_steady)).collect()
    }

    /// The fullest moment that an overview has in the span. Failing that, the one of the bucket around it.
    fn surveyed_slice(&self, from: Nanos, to: Nanos) -> Option<Slice> {
        self.overviews.iter().rev().find_map(|buckets| {
            let later = &buckets[buckets.partition_point(|(period, _)| period.to < from)..];
            let touched = later.iter().take_while(|(period, _)| period.from <= to).map(|(_, slice)| *slice);
            touched
                .max_by_key(|slice| (slice.time.is_some_and(|time| from < time && time <= to), slice.total()))
        })
    }

    fn coarse_slice(&self, from: Nanos, to: Nanos) -> Option<Slice> {
        let high = self.exploration.memory(self.place)?.held.as_ref()?.timeline.high(from, to)?;
        let window = self
            .exploration
            .summary(self.place)
            .windows
            .list
            .partition_point(|window| window.start <= from)
            .checked_sub(1);
        let mut slice = Slice { time: None, bytes: [Bytes(0); BANDS], dead: Bytes(0) };
        for (band, floors) in slice.bytes.iter_mut().zip(&self.floors) {
            *band = window.and_then(|window| floors.get(window)).copied().unwrap_or_default();
        }
        if !self.shows_one_site {
            slice.bytes[self.floors.len()] = high - slice.total();
        }
        Some(slice)
    }

    #[inline]
    fn replay(&self, mut level: [Bytes; BANDS], changes: std::ops::Range<usize>) -> [Bytes; BANDS] {
        let track = &self.track;
        for change in changes.map(|index| track.changes[index]) {
            let block = &track.blocks[change.block()];
            let band = &mut level[usize::from(self.band_of_origin[block.origin as usize])];
            *band = change.apply(*band, block.size);
        }
        level
    }
}

impl Exploration {
    /// The keys that a place can be grouped by.
    pub fn tag_keys(&self, place: Place) -> std::collections::BTreeSet<&str> {
        self.summary(place)
            .tags
            .iter()
            .filter_map(|figures| Some(&*self.recording.summary.tags.get(figures.tag)?.key))
            .collect()
    }

    pub fn thread_label(&self, thread: ThreadId) -> String {
        format!("{} ({})", self.recording.catalog.thread_name(thread).unwrap_or("thread"), thread.0)
    }

    pub fn stream_label(&self, origin: &Origin) -> String {
        self.label_of_stream(origin.stream, Some(origin.thread))
    }

    fn label_of_stream(&self, stream: Stream, thread: Option<ThreadId>) -> String {
        match stream {
            Stream::NONE => "no stream".to_owned(),
            Stream::LEGACY => "default stream".to_owned(),
            Stream::PER_THREAD => format!("stream of {}", self.thread_label(thread.unwrap_or_default())),
            created => format!("stream {:#x}", u64::from(created)),
        }
    }
}

fn key_of(exploration: &Exploration, origin: &Origin, grouping: &Grouping) -> Option<Key> {
    let tags = &exploration.recording.summary.tags;
    Some(match grouping {
        Grouping::Site => Key::Site(exploration.sites.of_stack(origin.stack)),
        // Of nested spans, the one that was first used last is the innermost.
        Grouping::Tag(key) => Key::Tag(
            *tags
                .members(origin.tags)?
                .iter()
                .rfind(|id| tags.get(**id).is_some_and(|tag| tag.key == *key))?,
        ),
        Grouping::Thread => Key::Thread(origin.thread),
        Grouping::Stream => {
            Key::Stream(origin.stream, (origin.stream == Stream::PER_THREAD).then_some(origin.thread))
        }
    })
}

/// What stays goes at the bottom, what grows above it, and what comes and goes on top.
fn featured_sites(exploration: &Exploration, place: Place, selected: Option<SiteId>) -> Vec<Key> {
    let mut sizes = BTreeMap::<SiteId, Bytes>::new();
    for stack in &exploration.summary(place).stacks {
        *sizes.entry(exploration.sites.of_stack(stack.stack)).or_default() += stack.most;
    }
    let held = exploration.memory(place).and_then(|memory| memory.held.as_ref());
    let verdict = |id: SiteId| -> Option<Verdict> { held?.verdicts.of(exploration.sites.get(id)) };
    let mut featured: Vec<_> = sizes
        .into_iter()
        .filter(|(id, _)| exploration.sites.slot(*id).is_some() || Some(*id) == selected)
        .collect();
    featured.sort_by_key(|(id, size)| (Some(*id) != selected, Reverse(*size)));
    featured.truncate(FEATURED);
    featured.sort_by_key(|(id, size)| Reverse((verdict(*id), *size)));
    featured.into_iter().map(|(id, _)| Key::Site(id)).collect()
}

fn largest_tags(exploration: &Exploration, place: Place, key: &str) -> Vec<Key> {
    let has_key = |id: TagId| exploration.recording.summary.tags.get(id).is_some_and(|tag| tag.key == key);
    let sizes = exploration.summary(place).tags.iter().filter(|figures| has_key(figures.tag));
    top(sizes.map(|figures| (Key::Tag(figures.tag), figures.most)))
}

/// By the most that each ever held.
fn largest(exploration: &Exploration, place: Place, keys: &[Option<Key>]) -> Vec<Key> {
    let mut distinct: Vec<_> = keys.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let numbers: Vec<_> = keys.iter().map(|key| distinct.partition_point(|other| other < key)).collect();
    let (track, mut levels) = (exploration.track(place), vec![(Bytes(0), Bytes(0)); distinct.len()]);
    for change in track.changes.iter() {
        let block = &track.blocks[change.block()];
        let (live, most) = &mut levels[numbers[block.origin as usize]];
        *live = change.apply(*live, block.size);
        *most = (*most).max(*live);
    }
    top(distinct.into_iter().zip(levels).filter_map(|(key, (_, most))| Some((key?, most))))
}

fn top(sizes: impl Iterator<Item = (Key, Bytes)>) -> Vec<Key> {
    let mut ranked: Vec<_> = sizes.filter(|(_, size)| size.0 > 0).collect();
    ranked.sort_by_key(|(_, size)| Reverse(*size));
    ranked.into_iter().take(FEATURED).map(|(key, _)| key).collect()
}

fn band(exploration: &Exploration, key: Key, rank: usize) -> Band {
    let label = match key {
        Key::Site(id) => {
            return Band {
                label: exploration.sites.get(id).short_label(),
                slot: exploration.sites.slot(id),
                site: Some(id),
            };
        }
        Key::Tag(id) => {
            exploration.recording.summary.tags.get(id).map(ToString::to_string).unwrap_or_default()
        }
        Key::Thread(thread) => exploration.thread_label(thread),
        Key::Stream(stream, thread) => exploration.label_of_stream(stream, thread),
    };
    // The first colour is the one that a leak gets, so it comes last here.
    Band { label, slot: Some((rank + 1) % FEATURED), site: None }
}

fn floors(exploration: &Exploration, place: Place, key: Key) -> Vec<Bytes> {
    match key {
        Key::Site(id) => {
            exploration.floors(place, exploration.stacks_of(place, id).map(|stack| &*stack.levels))
        }
        // The history has nested spans apart, and they would be stacked twice.
        Key::Tag(id)
            if exploration
                .recording
                .summary
                .tags
                .get(id)
                .is_some_and(|tag| tag.key != vramtrace_format::Tag::SPAN) =>
        {
            let figures = exploration.summary(place).tags.iter().filter(|figures| figures.tag == id);
            exploration.floors(place, figures.map(|figures| &*figures.levels))
        }
        Key::Tag(_) | Key::Thread(_) | Key::Stream(..) => Vec::new(),
    }
}
