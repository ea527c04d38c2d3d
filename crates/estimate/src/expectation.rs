//! An estimate in the form in which it is set beside a recording.

use std::fmt;

use vramtrace_format::{Bytes, Tag, TagEstimate};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expectation {
    pub parts: Vec<Part>,
    /// For the whole process, if that is not the sum of the parts.
    pub total: Option<Bytes>,
    /// Known for a model whose every layer keeps every token.
    pub kv_bytes_per_token: Option<Bytes>,
    /// It is by formula, so its KV cache is what the tokens need, whatever an engine sets aside.
    pub is_from_model: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub subject: Subject,
    pub bytes: Bytes,
    /// How many tensors it is made of, if that is known.
    pub blocks: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Component(Component),
    Tag(Tag),
    /// A tag's value, under any key.
    Value(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Weights,
    Kv,
    Activations,
    Buffers,
    Context,
}

impl Component {
    pub fn label(self) -> &'static str {
        match self {
            Self::Weights => "weights",
            Self::Kv => "KV cache",
            Self::Activations => "activations",
            Self::Buffers => "tables and inputs",
            Self::Context => "context and libraries",
        }
    }

    /// The one that a tag's value, or a key in an estimate, stands for.
    pub fn named(name: &str) -> Option<Self> {
        match &*name.to_lowercase().replace(['_', '-', ' '], "") {
            "weights" | "weight" | "parameters" | "params" => Some(Self::Weights),
            "kv" | "kvcache" | "pagedkv" | "kvpages" => Some(Self::Kv),
            "activations" | "activation" | "scratch" | "workspace" => Some(Self::Activations),
            "buffers" => Some(Self::Buffers),
            "context" => Some(Self::Context),
            _ => None,
        }
    }
}

impl Subject {
    /// A tag may mean a component too, as `part=kv` does.
    pub fn component(&self) -> Option<Component> {
        match self {
            Self::Component(component) => Some(*component),
            Self::Tag(tag) => {
                Component::named(&tag.value).filter(|component| *component != Component::Context)
            }
            Self::Value(_) => None,
        }
    }

    pub fn covers(&self, tag: &Tag) -> bool {
        match self {
            Self::Component(Component::Context) => false,
            Self::Component(component) => Component::named(&tag.value) == Some(*component),
            Self::Tag(own) => own == tag,
            Self::Value(value) => *value == tag.value,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Component(component) => formatter.write_str(component.label()),
            Self::Tag(tag) => tag.fmt(formatter),
            Self::Value(value) => formatter.write_str(value),
        }
    }
}

impl Expectation {
    /// What a program has said of its own tags. `None` if it has said nothing.
    pub fn of_program(estimates: &[TagEstimate]) -> Option<Self> {
        let part = |estimate: &TagEstimate| Part {
            subject: Subject::Tag(estimate.tag.clone()),
            bytes: estimate.bytes,
            blocks: None,
        };
        (!estimates.is_empty())
            .then(|| Self { parts: estimates.iter().map(part).collect(), ..Self::default() })
    }

    /// Whether whatever is in none of its parts is expected to be nothing.
    pub fn lists_everything(&self) -> bool {
        self.total.is_none() && (!self.is_from_model || self.part(Component::Kv).is_some())
    }

    /// What the allocations should come to, without the context.
    pub fn requested(&self) -> Option<Bytes> {
        let allocated =
            self.parts.iter().filter(|part| part.subject != Subject::Component(Component::Context));
        self.lists_everything().then(|| allocated.map(|part| part.bytes).sum())
    }

    pub fn total(&self) -> Option<Bytes> {
        self.total.or(self.lists_everything().then(|| self.parts.iter().map(|part| part.bytes).sum()))
    }

    pub fn part(&self, component: Component) -> Option<&Part> {
        self.parts.iter().find(|part| part.subject.component() == Some(component))
    }
}
