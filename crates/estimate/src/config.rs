//! The keys of a Hugging Face `config.json`. A null is a key that is absent.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Map, Value};
use vramtrace_text::words;

use crate::{Count, Problem};

/// Far above any model's, and low enough that no product of dimensions overflows.
const MAX_DIMENSION: u64 = 1 << 24;
const MAX_LAYERS: u64 = 1 << 12;
const MAX_SIDE: u64 = 1 << 13;
const MAX_POSITIONS: u64 = 1 << 32;

#[derive(Clone, Default)]
pub struct Config {
    keys: Map<String, Value>,
    /// What comes before a key's name in a message, as in `text_config.`.
    prefix: String,
    /// The usual name of a key, and this family's.
    aliases: &'static [(&'static str, &'static str)],
    /// The keys that this or a copy of it has been asked for.
    asked: Arc<Mutex<HashSet<String>>>,
}

impl Config {
    pub fn new(keys: Map<String, Value>, prefix: String) -> Self {
        Self { keys, prefix, ..Self::default() }
    }

    pub fn completed(
        mut self,
        aliases: &'static [(&'static str, &'static str)],
        defaults: &[(&str, u64)],
    ) -> Self {
        self.aliases = aliases;
        for (key, value) in defaults {
            if self.get(key).is_none() {
                self.keys.insert((*key).to_owned(), (*value).into());
            }
        }
        self
    }

    /// Unlike `completed`, this leaves a null as it is.
    pub fn with_omitted<'a>(mut self, defaults: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        for (key, value) in defaults {
            self.keys.entry(key).or_insert(value);
        }
        self
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.keys.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn was_asked_for(&self, key: &str) -> bool {
        self.asked().contains(key)
    }

    fn asked(&self) -> MutexGuard<'_, HashSet<String>> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.asked().extend([self.own_name(key), key].map(str::to_owned));
        [self.own_name(key), key]
            .into_iter()
            .find_map(|key| self.keys.get(key).filter(|value| !value.is_null()))
    }

    /// Unlike the others, this takes a null for an answer.
    pub fn require_mention(&self, key: &str) -> Result<(), Problem> {
        if self.keys.contains_key(key) { Ok(()) } else { Err(self.missing(key)) }
    }

    pub fn section(&self, key: &str) -> Option<Self> {
        Some(Self::new(self.get(key)?.as_object()?.clone(), format!("{}{key}.", self.prefix)))
    }

    pub fn sections(&self) -> impl Iterator<Item = Self> {
        self.keys.keys().filter_map(|key| self.section(key))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn list(&self, key: &str) -> Result<&[Value], Problem> {
        match self.get(key) {
            None => Ok(&[]),
            Some(Value::Array(list)) => Ok(list),
            Some(other) => Err(self.bad(key, other, "a list")),
        }
    }

    /// Empty, or with an entry for each layer.
    pub fn list_of_layers(&self, key: &str, layers: Count) -> Result<&[Value], Problem> {
        match self.list(key)? {
            list if list.is_empty() || list.len() as Count == layers => Ok(list),
            list => Err(self.bad(key, format!("{} long", list.len()), format!("{layers} long"))),
        }
    }

    /// The layers whose indexes are listed, if there is such a list.
    pub fn layers_named(&self, key: &str) -> Result<Option<HashSet<Count>>, Problem> {
        let indexes = self.list(key)?.iter().filter_map(Value::as_u64).map(Count::from).collect();
        Ok(self.get(key).map(|_| indexes))
    }

    pub fn layers(&self) -> Result<Count, Problem> {
        let listed = self.keys.get(self.own_name("layer_types")).and_then(Value::as_array).map(Vec::len);
        let listed =
            listed.filter(|count| (1..=MAX_LAYERS as usize).contains(count)).map(|count| count as Count);
        self.optional_size("num_hidden_layers")?.or(listed).ok_or_else(|| self.missing("num_hidden_layers"))
    }

    pub fn size_or(&self, key: &str, usual: Count) -> Result<Count, Problem> {
        Ok(self.optional_size(key)?.unwrap_or(usual))
    }

    pub fn is_set(&self, key: &str) -> Result<bool, Problem> {
        Ok(self.flag(key)? == Some(true))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, Problem> {
        self.get(key)
            .map(|value| value.as_bool().ok_or_else(|| self.bad(key, value, "true or false")))
            .transpose()
    }

    pub fn size(&self, key: &str) -> Result<Count, Problem> {
        self.optional_size(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<Count>, Problem> {
        self.number(key, 1)
    }

    /// A number that may be zero.
    pub fn optional_count(&self, key: &str) -> Result<Option<Count>, Problem> {
        self.number(key, 0)
    }

    pub fn missing(&self, key: &str) -> Problem {
        Problem::MissingKey(self.full_name(key))
    }

    pub fn bad(&self, key: &str, found: impl ToString, expected: impl Into<String>) -> Problem {
        Problem::bad_value(&self.full_name(key), found, expected)
    }

    /// As a message has it.
    pub fn full_name(&self, key: &str) -> String {
        format!("{}{}", self.prefix, self.own_name(key))
    }

    fn own_name<'a>(&self, key: &'a str) -> &'a str {
        self.aliases.iter().find(|(usual, _)| *usual == key).map_or(key, |(_, own)| own)
    }

    fn number(&self, key: &str, least: u64) -> Result<Option<Count>, Problem> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let most = match key {
            "num_hidden_layers" | "num_decoder_layers" | "num_layers" | "encoder_layers" | "depth" => {
                MAX_LAYERS
            }
            "image_size" | "patch_size" | "temporal_patch_size" | "spatial_merge_size" | "max_num_tiles" => {
                MAX_SIDE
            }
            "max_position_embeddings" | "sliding_window" => MAX_POSITIONS,
            _ => MAX_DIMENSION,
        };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let valid =
            number.filter(|number| number.fract() == 0.0 && (least as f64..=most as f64).contains(number));
        valid.map(|number| Some(number as Count)).ok_or_else(|| {
            self.bad(key, value, format!("a whole number from {least} to {}", words::count(most)))
        })
    }
}
