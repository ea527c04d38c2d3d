//! Metadata and open annotations, as tags.

use foldhash::HashMap;
use vramtrace_format::{Note, Tag, TagSetId};

/// Beyond this, blocks say that they lost their tags.
const MAX_SETS: usize = 2048;
const MAX_TAGS: usize = 8;
const MAX_TEXT_CHARS: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LabelId(u32);

impl LabelId {
    const DROPPED: Self = Self(u32::MAX);

    pub fn or(self, other: Self) -> Self {
        if self == Self::default() { other } else { self }
    }
}

#[derive(Default)]
pub struct Labels {
    ids: HashMap<Vec<u8>, LabelId>,
    tags: Vec<Vec<Tag>>,
    sets: HashMap<Vec<Tag>, TagSetId>,
    open_spans: Vec<String>,
    /// For the spans that are open now.
    current: HashMap<LabelId, TagSetId>,
}

impl Labels {
    pub fn intern(&mut self, metadata: &[u8], compile_context: &[u8]) -> LabelId {
        let compile_context = if compile_context == b"N/A" { &[] } else { compile_context };
        if metadata.is_empty() && compile_context.is_empty() {
            return LabelId::default();
        }
        let key = [metadata, b"\0", compile_context].concat();
        if self.tags.len() < MAX_SETS && !self.ids.contains_key(&key) {
            let context = (!compile_context.is_empty())
                .then(|| tag("compile_context", &String::from_utf8_lossy(compile_context)));
            self.tags.push(tags_of(&String::from_utf8_lossy(metadata)).into_iter().chain(context).collect());
            self.ids.insert(key.clone(), LabelId(self.tags.len() as u32));
        }
        self.ids.get(&key).copied().unwrap_or(LabelId::DROPPED)
    }

    pub fn enter(&mut self, span: &str) {
        self.current.clear();
        // An end that was never recorded must not make the list grow.
        if self.open_spans.len() >= MAX_TAGS {
            self.open_spans.remove(0);
        }
        self.open_spans.push(span.to_owned());
    }

    pub fn leave(&mut self, span: &str) {
        self.current.clear();
        if let Some(position) = self.open_spans.iter().rposition(|open| open == span) {
            self.open_spans.remove(position);
        }
    }

    /// The set for a block that is allocated now, and its definition if it is new.
    pub fn set(&mut self, label: LabelId) -> (TagSetId, Option<Note>) {
        if label == LabelId::default() && self.open_spans.is_empty() {
            return (TagSetId::NONE, None);
        }
        if let Some(known) = self.current.get(&label) {
            return (*known, None);
        }
        let own = label.0.checked_sub(1).and_then(|index| self.tags.get(index as usize));
        let mut tags: Vec<_> = own
            .into_iter()
            .flatten()
            .cloned()
            .chain(self.open_spans.iter().map(|span| tag(Tag::SPAN, span)))
            .collect();
        if label == LabelId::DROPPED || (self.sets.len() >= MAX_SETS && !self.sets.contains_key(&tags)) {
            tags = vec![Tag::new(Tag::DROPPED, Tag::DROPPED)];
        }
        let new = TagSetId(self.sets.len() as u32 + 1);
        let id = *self.sets.entry(tags.clone()).or_insert(new);
        self.current.insert(label, id);
        (id, (id == new).then_some(Note::TagSet { id, tags }))
    }
}

/// A dict arrives as JSON, and each of its keys makes a tag.
fn tags_of(metadata: &str) -> Vec<Tag> {
    use serde_json::Value;
    let Ok(Value::Object(object)) = serde_json::from_str(metadata) else {
        return Vec::from_iter((!metadata.is_empty()).then(|| tag("metadata", metadata)));
    };
    let values = object.iter().flat_map(|(key, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .map(move |value| (key, value))
    });
    values
        .take(2 * MAX_TAGS)
        .map(|(key, value)| tag(key, &value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        .collect()
}

fn tag(key: &str, value: &str) -> Tag {
    Tag { key: shortened(key), value: shortened(value) }
}

pub fn shortened(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}
