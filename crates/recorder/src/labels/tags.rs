//! Gives each set of tags an ID, in a table of bounded size.

use std::fmt::{self, Display, Write};
use std::hash::Hash;
use std::sync::{LazyLock, PoisonError, RwLock};

use foldhash::HashMap;
use vramtrace_format::{Tag, TagSetId};

use crate::os::ForkBlocker;

const MAX_KEYS: usize = 64;
/// A key with more values than this is probably a request ID. Its further values all count as `(other)`.
pub const MAX_VALUES: usize = 64;
/// A model has hundreds of weights, each with its name.
const MAX_NAMES: usize = 1024;
/// Once there are this many sets, a new set drops the value of each key that looks like an ID. At twice
/// this many it drops the block's name as well, and at three times it drops every tag without a budget.
const MAX_SETS: usize = 1 << 13;
/// A key with more values than this looks like an ID.
const VALUES_OF_AN_ID: usize = 16;
const MAX_TRANSITIONS: usize = 1 << 16;
const MAX_TEXT_BYTES: usize = 128;

static TABLE: LazyLock<RwLock<Table>> = LazyLock::new(RwLock::default);

type TagIndex = usize;

#[derive(Default)]
struct Table {
    by_key: HashMap<String, HashMap<String, TagIndex>>,
    tags: Vec<Entry>,
    /// A set's ID is its position plus one. Its members are sorted.
    sets: Vec<Vec<TagIndex>>,
    set_ids: HashMap<Vec<TagIndex>, TagSetId>,
    transitions: HashMap<(TagSetId, TagIndex), TagSetId>,
    unions: HashMap<(TagSetId, TagSetId), TagSetId>,
}

struct Entry {
    tag: Tag,
    /// The tag has a budget, so no limit may drop it.
    is_pinned: bool,
}

/// `set` with one more tag, and that tag if it had to be counted as `(other)`.
pub fn extend(set: TagSetId, key: &str, value: &dyn Display) -> (TagSetId, Option<Tag>) {
    let (key, value) = (&key[..floor_boundary(key, MAX_TEXT_BYTES)], bounded(value));
    let _no_fork = ForkBlocker::new();
    let (known, is_kept) = {
        let table = TABLE.read().unwrap_or_else(PoisonError::into_inner);
        (table.recall(set, key, &value), table.within_limits(key, &value).1 == value)
    };
    let extended = known
        .unwrap_or_else(|| TABLE.write().unwrap_or_else(PoisonError::into_inner).extend(set, key, &value));
    (extended, (!is_kept).then(|| Tag { key: key.to_owned(), value }))
}

/// `outer`, with the tags of `inner` put on it.
pub fn union(outer: TagSetId, inner: TagSetId) -> TagSetId {
    if outer == TagSetId::NONE || outer == inner {
        return inner;
    }
    let _no_fork = ForkBlocker::new();
    let known = TABLE.read().unwrap_or_else(PoisonError::into_inner).unions.get(&(outer, inner)).copied();
    known.unwrap_or_else(|| TABLE.write().unwrap_or_else(PoisonError::into_inner).union(outer, inner))
}

/// Whether a budget depends on the tag.
pub fn is_pinned(key: &str, value: &str) -> bool {
    let _no_fork = ForkBlocker::new();
    let table = TABLE.read().unwrap_or_else(PoisonError::into_inner);
    table
        .by_key
        .get(key)
        .and_then(|values| values.get(value))
        .is_some_and(|index| table.tags[*index].is_pinned)
}

/// Exempts a tag that has a budget from all limits. Returns the tag as stored, with long text cut.
pub fn pin(key: &str, value: impl Display) -> Tag {
    let (key, value) = (&key[..floor_boundary(key, MAX_TEXT_BYTES)], bounded(value));
    let _no_fork = ForkBlocker::new();
    TABLE.write().unwrap_or_else(PoisonError::into_inner).pin(key, &value);
    Tag::new(key, &value)
}

pub fn describe(set: TagSetId) -> Vec<Tag> {
    let _no_fork = ForkBlocker::new();
    TABLE.read().unwrap_or_else(PoisonError::into_inner).describe(set)
}

/// The text of `value`, cut short if it is long.
pub fn bounded(value: impl Display) -> String {
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += &text[..floor_boundary(text, (MAX_TEXT_BYTES + 4).saturating_sub(self.0.len()))];
            Ok(())
        }
    }
    let mut text = Bounded(String::new());
    // A `Display` that fails has still written something.
    let _ = write!(text, "{value}");
    let Bounded(mut text) = text;
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(floor_boundary(&text, MAX_TEXT_BYTES - '…'.len_utf8()));
        text.push('…');
    }
    text
}

fn remember<Key: Eq + Hash>(cache: &mut HashMap<Key, TagSetId>, key: Key, id: TagSetId) -> TagSetId {
    if cache.len() >= MAX_TRANSITIONS {
        cache.clear();
    }
    *cache.entry(key).or_insert(id)
}

fn floor_boundary(text: &str, limit: usize) -> usize {
    (0..=limit.min(text.len())).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0)
}

impl Table {
    fn recall(&self, set: TagSetId, key: &str, value: &str) -> Option<TagSetId> {
        let (key, value) = self.within_limits(key, value);
        self.transitions.get(&(set, *self.by_key.get(key)?.get(value)?)).copied()
    }

    fn extend(&mut self, set: TagSetId, key: &str, value: &str) -> TagSetId {
        let (key, value) = self.within_limits(key, value);
        let added = self.intern(key, value);
        let id = self.with(set, &[added]);
        remember(&mut self.transitions, (set, added), id)
    }

    fn union(&mut self, outer: TagSetId, inner: TagSetId) -> TagSetId {
        let added = self.members(inner).to_vec();
        let id = self.with(outer, &added);
        remember(&mut self.unions, (outer, inner), id)
    }

    fn with(&mut self, set: TagSetId, added: &[TagIndex]) -> TagSetId {
        let key = |index: &TagIndex| &*self.tags[*index].tag.key;
        let stays = |old: &TagIndex| key(old) == Tag::SPAN || added.iter().all(|new| key(new) != key(old));
        let mut members: Vec<_> =
            self.members(set).iter().copied().filter(stays).chain(added.iter().copied()).collect();
        members.sort_unstable();
        members.dedup();
        if self.sets.len() >= MAX_SETS && !self.set_ids.contains_key(&members) {
            members = members.into_iter().map(|index| self.stand_in_for(index)).collect();
            members.sort_unstable();
            members.dedup();
        }
        *self.set_ids.entry(members).or_insert_with_key(|members| {
            self.sets.push(members.clone());
            TagSetId(self.sets.len() as u32)
        })
    }

    /// What a new set has in place of a tag, now that there are too many sets.
    fn stand_in_for(&mut self, index: TagIndex) -> TagIndex {
        let Entry { tag: Tag { key, .. }, is_pinned } = &self.tags[index];
        let has_many_values = self.by_key[key].len() > VALUES_OF_AN_ID;
        match self.sets.len() / MAX_SETS {
            _ if *is_pinned => index,
            3.. => self.intern(Tag::DROPPED, Tag::DROPPED),
            stage if has_many_values && (stage == 2 || key != Tag::NAME) => {
                self.intern(&key.clone(), Tag::DROPPED)
            }
            _ => index,
        }
    }

    fn pin(&mut self, key: &str, value: &str) {
        let index = self.intern(key, value);
        if !std::mem::replace(&mut self.tags[index].is_pinned, true) {
            // The cached results may have dropped this tag.
            (self.transitions, self.unions) = Default::default();
        }
    }

    fn describe(&self, set: TagSetId) -> Vec<Tag> {
        self.members(set).iter().map(|index| self.tags[*index].tag.clone()).collect()
    }

    fn members(&self, set: TagSetId) -> &[TagIndex] {
        set.0.checked_sub(1).and_then(|index| self.sets.get(index as usize)).map_or(&[], Vec::as_slice)
    }

    fn within_limits<'a>(&self, key: &'a str, value: &'a str) -> (&'a str, &'a str) {
        let limit = if key == Tag::NAME { MAX_NAMES } else { MAX_VALUES };
        let is_built_in = [Tag::NAME, Tag::SLAB].contains(&key);
        match self.by_key.get(key) {
            None if self.by_key.len() >= MAX_KEYS && !is_built_in => (Tag::OTHER, Tag::OTHER),
            Some(values) if values.len() >= limit && !values.contains_key(value) => (key, Tag::OTHER),
            _ => (key, value),
        }
    }

    fn intern(&mut self, key: &str, value: &str) -> TagIndex {
        *self.by_key.entry(key.to_owned()).or_default().entry(value.to_owned()).or_insert_with(|| {
            self.tags.push(Entry { tag: Tag::new(key, value), is_pinned: false });
            self.tags.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(table: &mut Table, tags: &[(&str, &str)]) -> Vec<String> {
        let set = tags.iter().fold(TagSetId::NONE, |set, (key, value)| table.extend(set, key, value));
        table.describe(set).iter().map(Tag::to_string).collect()
    }

    #[test]
    fn an_inner_value_replaces_an_outer_one_but_spans_add_up() {
        let tags = [("phase", "load"), ("span", "a"), ("phase", "serve"), ("span", "b"), ("span", "a")];
        assert_eq!(texts(&mut Table::default(), &tags), ["span=a", "phase=serve", "span=b"]);
    }

    #[test]
    fn endless_values_and_keys_do_not_grow_the_table() {
        let mut table = Table::default();
        (0..10_000).for_each(|id| _ = table.extend(TagSetId::NONE, "request", &id.to_string()));
        assert_eq!((table.tags.len(), table.sets.len()), (MAX_VALUES + 1, MAX_VALUES + 1));
        assert_eq!(texts(&mut table, &[("request", "new")]), ["request=(other)"]);
        assert_eq!(texts(&mut table, &[("request", "7")]), ["request=7"]);
        (0..10_000).for_each(|id| _ = table.extend(TagSetId::NONE, &id.to_string(), "x"));
        assert_eq!(table.by_key.len(), MAX_KEYS + 1);
    }

    #[test]
    fn when_there_are_too_many_sets_the_ids_go_first() {
        let mut table = Table::default();
        let mut allocate = |id: usize, name: usize| {
            texts(&mut table, &[("route", "/a"), ("id", &id.to_string()), ("name", &name.to_string())])
        };
        (0..60 * 300).for_each(|number| _ = allocate(number / 300, number % 300));
        assert_eq!(allocate(59, 7), ["route=/a", "name=7", "id=(dropped)"]);
    }

    #[test]
    fn in_the_end_only_budgeted_tags_are_kept() {
        let mut table = Table::default();
        table.pin("tenant", "a");
        for number in 0..4 * MAX_SETS {
            let [w, x, y, z] = [0, 4, 8, 12].map(|shift| (number >> shift & 15).to_string());
            texts(&mut table, &[("w", &w), ("x", &x), ("y", &y), ("z", &z)]);
        }
        assert_eq!(texts(&mut table, &[("x", "1"), ("tenant", "a")]), ["tenant=a", "(dropped)=(dropped)"]);
        assert_eq!(table.sets.len(), 3 * MAX_SETS + 2);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let cut = bounded("名".repeat(100));
        assert_eq!(
            (cut.len() <= MAX_TEXT_BYTES, cut.ends_with("名…"), bounded(&cut) == cut),
            (true, true, true)
        );
    }
}
