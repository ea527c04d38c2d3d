//! A prediction, how far it can be trusted, or why there is none.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramtrace_estimate::{Card, Verdict};
use vramtrace_format::Bytes;

use crate::{HeapName, Site};

/// Numbers such as `tokens` and `batch`, by name.
pub type Sizes = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub heap: HeapName,
    /// `None` if each sample is a whole recording.
    pub step: Option<String>,
    /// One or two.
    pub variables: Vec<Variable>,
    pub samples: usize,
    /// The largest sizes, as a fit without them predicts them.
    pub held_out: Vec<HeldOut>,
    /// The worst error among those, as a share of the part of the peak that grows.
    pub error: f64,
    /// At the largest sample.
    pub recorded: Forecast,
    pub forecast: Forecast,
    /// The largest blocks at the forecast's sizes, largest first.
    pub growers: Vec<Grower>,
    pub card: Option<CardLimits>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub least: u64,
    pub most: u64,
    pub values: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeldOut {
    pub sizes: Sizes,
    pub measured: Bytes,
    pub predicted: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub sizes: Sizes,
    pub peak: Bytes,
    /// The part of it that does not depend on the sizes, such as the weights.
    pub fixed: Bytes,
    /// The rest.
    pub terms: Vec<Term>,
    /// The allocation that reaches the peak.
    pub site: Site,
    pub steps: Vec<String>,
}

/// So many bytes, times each variable to its power.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub bytes: f64,
    pub powers: [u8; 2],
}

/// The largest block of one stack.
#[derive(Clone, Debug, PartialEq)]
pub struct Grower {
    pub site: Site,
    pub steps: Vec<String>,
    pub bytes: Bytes,
    /// Those of its largest term.
    pub powers: [u8; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub struct CardLimits {
    pub card: Card,
    /// These two are at the forecast's sizes.
    pub verdict: Verdict,
    /// What is sure to be left, as for a KV cache.
    pub room: Bytes,
    /// For each variable, with the other as in the forecast.
    pub limits: Vec<Limit>,
}

/// Between the two, it depends on the driver, the context and the allocator's rounding.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub name: String,
    /// `None` if not even 1 is sure to fit.
    pub fits_up_to: Option<u64>,
    /// `None` if the peak does not grow with it.
    pub too_large_from: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// No step that ended has a tag whose value is a number.
    NoSizes {
        has_steps: bool,
    },
    /// With the names that there are.
    NoSuchSize {
        name: String,
        known: Vec<String>,
    },
    NoSuchStep {
        name: String,
        known: Vec<String>,
    },
    TooManyVariables,
    TooFewSizes {
        variable: Variable,
        needed: usize,
    },
    TooNarrow(Variable),
    /// The samples do not tell the two variables' effects apart.
    NoGrid([String; 2]),
    /// With the allocation at which the level is furthest off, as a share of what grows.
    BadFit {
        names: Vec<String>,
        error: f64,
        site: Arc<Site>,
        steps: Vec<String>,
    },
    /// A large block comes only at the largest sizes.
    NewPath {
        site: Arc<Site>,
        steps: Vec<String>,
    },
    /// Events or calls are missing, or the program did not finish its work.
    Incomplete,
    NoAllocations,
}

impl Refusal {
    /// Otherwise the recording lacks the evidence.
    pub fn is_for_a_bad_question(&self) -> bool {
        matches!(self, Self::NoSuchSize { .. } | Self::NoSuchStep { .. } | Self::TooManyVariables)
    }
}
