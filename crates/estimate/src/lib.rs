//! From a model's config or weight headers to bytes by component. `docs/estimate.md` has the
//! formulas. This crate reads no weights and knows nothing of recordings.

mod activations;
mod assumptions;
mod card;
mod config;
mod error;
mod estimate;
mod estimated;
mod expectation;
mod families;
mod fit;
mod formats;
mod headers;
mod input;
mod kv;
mod own;
mod quantisation;
mod shape;
mod stored;
mod tensor;
mod tensors;
pub mod text;

pub use card::{Card, Verdict};
pub use error::{Error, Problem};
pub use estimate::{Attention, Certainty, Estimate, Figure, Model, Workload};
pub use estimated::Estimated;
pub use expectation::{Component, Expectation, Part, Subject};
pub use fit::{Fit, Limit};
pub use formats::Format;
pub use input::Input;
pub use quantisation::Quantisation;

/// Products of a model's dimensions are worked out in 128 bits, where they cannot overflow.
type Count = u128;

fn saturated(bytes: Count) -> vramtrace_format::Bytes {
    vramtrace_format::Bytes(bytes.try_into().unwrap_or(u64::MAX))
}
