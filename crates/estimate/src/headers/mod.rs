//! The headers of weight files. Nothing after a header is read.

pub mod gguf;
mod gguf_config;
pub mod safetensors;

use crate::{Count, Problem};
use vramtrace_text::words::excerpt;

/// A thousand times the largest model's.
const MAX_VALUES: Count = 1 << 50;

#[derive(Clone, Debug)]
pub struct StoredTensor {
    pub name: String,
    /// The outermost first.
    pub dimensions: Vec<u64>,
    /// The name of its type, in lower case.
    pub kind: String,
    pub values: Count,
    pub bytes: Count,
}

#[derive(Default)]
pub struct Header {
    pub tensors: Vec<StoredTensor>,
    /// The file ends where the weights would begin, so it cannot bear the header out.
    pub is_alone: bool,
}

impl Header {
    fn new(tensors: Vec<StoredTensor>, claimed: Count, found: Count) -> Result<Self, Problem> {
        match found {
            1.. if found < claimed => Err(Problem::CutShort { claimed, found }),
            _ => Ok(Self { tensors, is_alone: found < claimed }),
        }
    }
}

fn bad_tensor(name: &str, why: impl std::fmt::Display) -> Problem {
    Problem::BadHeader(format!("the tensor {:?} {why}", excerpt(name)))
}

fn values_in(name: &str, dimensions: &[u64]) -> Result<Count, Problem> {
    let grow =
        |values: Count, side: &u64| Some(values * Count::from(*side)).filter(|values| *values <= MAX_VALUES);
    let absurd =
        || bad_tensor(name, format_args!("has the absurd shape {}", excerpt(&format!("{dimensions:?}"))));
    dimensions.iter().try_fold(1, grow).ok_or_else(absurd)
}

/// Where the last tensor ends. `gap` is the most padding that there may be before each.
fn end_of(mut placed: Vec<(Count, &StoredTensor)>, gap: Count) -> Result<Count, Problem> {
    placed.sort_by_key(|(start, tensor)| (*start, tensor.bytes));
    placed.into_iter().try_fold(0, |end, (start, tensor)| match (end..=end + gap).contains(&start) {
        true => Ok(start + tensor.bytes),
        false => Err(bad_tensor(
            &tensor.name,
            format_args!("starts at {start}, but the one before it ends at {end}"),
        )),
    })
}
