//! Tells weights, KV cache and activations apart by when their blocks came and went.

use std::collections::BTreeMap;

use vramtrace_estimate::{Component, Expectation};
use vramtrace_format::{Bytes, Holding, Nanos, PlaceSummary, StackSummary};
use vramtrace_sites::SiteKey;

use crate::site_index::SiteIndex;
use crate::{Held, StackLine, Verdict};

/// A stack holds a temporary or two at once, and a block of the cache for each layer.
const MIN_CACHE_BLOCKS: u64 = 3;
/// As stored, as converted and as transposed.
const LOADER_TEMPORARIES: usize = 3;
/// In a name with its underscores taken out.
const CACHE_WORDS: [&str; 4] = ["kvcache", "cacheengine", "pagedkv", "kvpages"];

/// Some of one stack's blocks.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub stack: &'a StackSummary,
    pub holding: Holding,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Inferred {
    Component(Component),
    Leak,
    /// It looks like a component whose blocks have tags, and it has none.
    Untagged,
}

/// A run loads, and then works.
pub struct Phases<'a> {
    place: &'a PlaceSummary,
    /// `None` if it never got that far.
    work_began: Option<Nanos>,
}

impl<'a> Phases<'a> {
    /// Work begins with the first temporary after half of the weights that is not a loader's. A
    /// loader's are gone by the peak, and come one or two at a time.
    pub fn new(place: &'a PlaceSummary, expectation: &Expectation, sites: &SiteIndex<'_>) -> Self {
        let weights = expectation.part(Component::Weights).map_or(place.peak.bytes, |part| part.bytes);
        let mut holders: Vec<_> = place.stacks.iter().filter(|stack| stack.at_peak.count > 0).collect();
        holders.sort_by_key(|stack| stack.last_allocation);
        let mut loaded = Bytes(0);
        let halfway = holders.iter().find(|stack| {
            loaded += stack.at_peak.bytes;
            loaded.0 >= weights.min(place.peak.bytes).0 / 2
        });
        let half_loaded = halfway.map_or(Nanos(0), |stack| stack.last_allocation);
        let mut temporaries: Vec<_> = place
            .stacks
            .iter()
            .filter(|stack| churns(stack) && stack.first_allocation > half_loaded)
            .collect();
        temporaries.sort_by_key(|stack| stack.first_allocation);
        let is_work = |(index, stack): &(usize, &&StackSummary)| {
            let is_one_of_many = temporaries
                .get(index + LOADER_TEMPORARIES)
                .is_some_and(|other| other.first_allocation < stack.last_allocation);
            is_one_of_many || stack.at_peak.count > 0 || stack.last_allocation >= place.peak_time
        };
        let first_temporary =
            temporaries.iter().enumerate().find(is_work).map(|(_, stack)| stack.first_allocation);
        // A run that dies in its first layer has repeated nothing, but its last line was at work.
        let refused_at =
            place.out_of_memory.unrecovered.as_ref().map(|shortage| sites.of(shortage.call.stack).0.key());
        let of_that_line = holders
            .iter()
            .filter(|stack| refused_at.as_ref().is_some_and(|site| sites.of(stack.stack).0.key() == *site));
        let its_first =
            of_that_line.map(|stack| stack.first_allocation).min().filter(|first| *first > half_loaded);
        Self { place, work_began: first_temporary.into_iter().chain(its_first).min() }
    }

    /// Its blocks were there before the work, and stayed for it.
    pub fn is_loaded(&self, stack: &StackSummary) -> bool {
        let Some(began) = self.work_began else {
            return !churns(stack) || stack.at_peak.count >= MIN_CACHE_BLOCKS;
        };
        let window = self.place.windows.list.partition_point(|window| window.end < began);
        let stayed =
            stack.lifetimes.iter().any(|life| life.ended.is_none_or(|end| usize::from(end.window) >= window));
        stack.last_allocation < began && stayed
    }

    pub fn infer<'s>(
        &self,
        shares: Vec<Share<'s>>,
        held: &Held,
        expectation: &Expectation,
        sites: &SiteIndex<'_>,
        has_tags: impl Fn(Component) -> bool,
    ) -> Vec<(Share<'s>, Inferred)> {
        let cache_blocks = expectation
            .part(Component::Kv)
            .and_then(|part| part.blocks)
            .filter(|all| all / 2 >= MIN_CACHE_BLOCKS);
        let by_lifetime = |share: Share<'s>| {
            let site = sites.of(share.stack.stack).0;
            let is_loaded = self.is_loaded(share.stack);
            let inferred = match share.holding.count {
                // One prompt's cache grows as a leak does, by a block or two in each layer.
                count if !is_loaded && cache_blocks.is_some_and(|all| count == all || count == all / 2) => {
                    Inferred::Component(Component::Kv)
                }
                _ if held.verdicts.of(&site) == Some(Verdict::Growing) && !churns(share.stack) => {
                    Inferred::Leak
                }
                _ if !churns(share.stack) && is_named_as_cache(share.stack, sites) => {
                    Inferred::Component(Component::Kv)
                }
                _ if is_loaded => Inferred::Component(Component::Weights),
                MIN_CACHE_BLOCKS.. => Inferred::Component(Component::Kv),
                _ => Inferred::Component(Component::Activations),
            };
            Guess { share, site: site.key(), inferred }
        };
        let mut guesses = Guesses(shares.into_iter().map(by_lifetime).collect());
        let expected =
            |component| expectation.part(component).map(|part| part.bytes).filter(|_| !has_tags(component));
        guesses.sort_out_loaded(
            expected(Component::Weights).unwrap_or_default(),
            expected(Component::Kv),
            expected(Component::Buffers),
        );
        let settle = |guess: Guess<'s>| match guess.inferred {
            Inferred::Component(component) if has_tags(component) => (guess.share, Inferred::Untagged),
            inferred => (guess.share, inferred),
        };
        guesses.0.into_iter().map(settle).collect()
    }
}

struct Guess<'s> {
    share: Share<'s>,
    site: SiteKey,
    inferred: Inferred,
}

struct Guesses<'s>(Vec<Guess<'s>>);

impl Guesses<'_> {
    /// Tables, and a cache that is set aside, live as weights do. Only their sizes tell them apart,
    /// and only what is more than the weights should be is looked at.
    fn sort_out_loaded(&mut self, weights: Bytes, cache: Option<Bytes>, tables: Option<Bytes>) {
        let mut loaded = self.sites_of(Component::Weights);
        let mut surplus = loaded.iter().map(|(size, _)| *size).sum::<Bytes>() - weights;
        if let Some(cache) = cache.filter(|_| self.sites_of(Component::Kv).is_empty()) {
            // Keys and values may come from a line each, and be in a wider type.
            let lines_of = |lines: u64, width: u64| {
                let whole = Bytes(cache.0.saturating_mul(width));
                let found: Vec<_> =
                    loaded.iter().filter(|(size, _)| size.0 == whole.0 / lines).cloned().collect();
                (found.len() as u64 == lines && whole <= surplus).then_some(found)
            };
            let layouts = [(1, 1), (2, 1), (1, 2), (2, 2)];
            for line in
                layouts.into_iter().find_map(|(lines, width)| lines_of(lines, width)).unwrap_or_default()
            {
                self.reassign(&line.1, Component::Kv);
                surplus -= line.0;
                loaded.retain(|other| *other != line);
            }
        }
        let mut room = tables.map_or(Bytes(0), |tables| (tables + tables).min(surplus));
        for (size, site) in loaded {
            if size <= room {
                self.reassign(&site, Component::Buffers);
                room -= size;
            }
        }
    }

    /// The smallest first.
    fn sites_of(&self, component: Component) -> Vec<(Bytes, SiteKey)> {
        let mut by_site = BTreeMap::<&SiteKey, Bytes>::new();
        for guess in self.0.iter().filter(|guess| guess.inferred == Inferred::Component(component)) {
            *by_site.entry(&guess.site).or_default() += guess.share.holding.bytes;
        }
        let mut sites: Vec<_> = by_site.into_iter().map(|(site, size)| (size, site.clone())).collect();
        sites.sort();
        sites
    }

    fn reassign(&mut self, site: &SiteKey, component: Component) {
        let is_it = |guess: &&mut Guess<'_>| {
            guess.site == *site && guess.inferred == Inferred::Component(Component::Weights)
        };
        self.0.iter_mut().filter(is_it).for_each(|guess| guess.inferred = Inferred::Component(component));
    }
}

/// It allocated at least twice what it ever held.
fn churns(stack: &StackSummary) -> bool {
    stack.allocated.bytes >= stack.most + stack.most
}

fn is_named_as_cache(stack: &StackSummary, sites: &SiteIndex<'_>) -> bool {
    let frames = sites.attribution.stack_lines(stack.stack).into_iter();
    let names = frames.flat_map(|line| match line {
        StackLine::Frame(site) => {
            [site.function.clone(), site.file.as_deref().map(|file| crate::file_name(file).to_owned())]
        }
        _ => [None, None],
    });
    // Of a line's text, only what the block is assigned to: a call may merely be passed the cache.
    let target =
        sites.of(stack.stack).0.source_text.and_then(|text| Some(text.split_once('=')?.0.to_owned()));
    let mut plain = names.flatten().chain(target).map(|name| name.to_lowercase().replace('_', ""));
    plain.any(|name| CACHE_WORDS.iter().any(|word| name.contains(word)))
}
