//! The weights as their files hold them, and how that differs from the config.

use std::collections::BTreeMap;

use vramtrace_text::words::{bytes, count, counted};

use crate::headers::StoredTensor;
use crate::shape::Shape;
use crate::{Count, Format, saturated, tensors};
use vramtrace_text::words::excerpt;

/// The ends of the names of tensors that old checkpoints saved, and that engines make themselves.
const BUFFERS: [&str; 5] = [".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq", ".position_ids"];
/// Parts of the names of what is loaded and is no parameter, such as a quantiser's scales and zero points.
const SCALES: [&str; 13] = [
    ".layer_scalar",
    ".std_bias",
    ".scales",
    "_scale",
    ".qzeros",
    ".g_idx",
    "_zero_point",
    ".weight_shape",
    "absmax",
    "quant_map",
    "quant_state",
    "rope_freqs",
    "rope_factors",
];
const KINDS_SHOWN: usize = 3;

/// Why a tensor is in the files and not on the card.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spare {
    Buffer,
    TiedHead,
    DraftLayer,
}

#[derive(Default)]
pub struct Stored {
    pub files: usize,
    pub is_gguf: bool,
    /// Of every tensor, loaded or not.
    pub file_bytes: Count,
    pub loaded_tensors: u64,
    /// `None` if values are packed several to an integer.
    pub parameters: Option<Count>,
    /// By type, and whether they are matrices: their values and their bytes.
    loaded: BTreeMap<(String, bool), (Count, Count)>,
    /// Their number, values and bytes, and the name of the first.
    spare: BTreeMap<Spare, (u64, Count, Count, String)>,
}

impl Stored {
    pub fn new(tensors: &[StoredTensor], files: usize, is_gguf: bool, shape: Option<&Shape>) -> Self {
        let mut stored = Self { files, is_gguf, parameters: Some(0), ..Self::default() };
        let has_embedding = tensors
            .iter()
            .any(|tensor| ["embed_tokens", "wte"].iter().any(|name| tensor.name.contains(name)));
        for tensor in tensors {
            stored.file_bytes += tensor.bytes;
            if let Some(why) = spare(tensor, shape, has_embedding).filter(|_| !is_gguf) {
                let all = stored.spare.entry(why).or_insert_with(|| (0, 0, 0, excerpt(&tensor.name)));
                (all.0, all.1, all.2) = (all.0 + 1, all.1 + tensor.values, all.2 + tensor.bytes);
                continue;
            }
            let all = stored.loaded.entry((tensor.kind.clone(), tensor.dimensions.len() > 1)).or_default();
            *all = (all.0 + tensor.values, all.1 + tensor.bytes);
            stored.loaded_tensors += 1;
            if is_a_parameter(&tensor.name, shape) {
                let is_packed =
                    !is_gguf && ["i32", "u32", "u8"].contains(&&*tensor.kind) && tensor.dimensions.len() > 1;
                stored.parameters = stored.parameters.filter(|_| !is_packed).map(|sum| sum + tensor.values);
            }
        }
        stored
    }

    /// The floating-point type that most of the values have.
    pub fn dtype(&self) -> Option<Format> {
        let floats = self
            .loaded
            .iter()
            .filter_map(|((kind, _), (values, _))| Some((values, Format::float(kind).ok()?)));
        floats.max().map(|(_, format)| format)
    }

    pub fn is_quantised(&self) -> bool {
        let is_float = |((kind, _), _): &(&(String, bool), _)| Format::float(kind).is_ok();
        let (floats, others): (Vec<_>, Vec<_>) = self.loaded.iter().partition(is_float);
        let [floats, others] =
            [floats, others].map(|kinds| kinds.iter().map(|(_, (_, bytes))| bytes).sum::<Count>());
        others > floats / 100
    }

    /// On one of `gpus`, with the floating-point tensors converted to `dtype` if there is one.
    pub fn bytes(&self, dtype: Option<Format>, gpus: Count) -> Count {
        let size = |((kind, is_matrix), (values, bytes)): (&(String, bool), &(Count, Count))| {
            let bytes =
                dtype.filter(|_| Format::float(kind).is_ok()).map_or(*bytes, |dtype| dtype.bytes(*values));
            if *is_matrix { bytes.div_ceil(gpus) } else { bytes }
        };
        self.loaded.iter().map(size).sum()
    }

    /// `q4_k, q6_k, f32`, the one with the most bytes first.
    pub fn kinds(&self) -> String {
        let mut by_kind = BTreeMap::<&str, Count>::new();
        self.loaded.iter().for_each(|((kind, _), (_, bytes))| *by_kind.entry(kind).or_default() += bytes);
        let mut kinds: Vec<_> = by_kind.into_iter().collect();
        kinds.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let more = (kinds.len() > KINDS_SHOWN).then_some("others");
        kinds.iter().take(KINDS_SHOWN).map(|(kind, _)| *kind).chain(more).collect::<Vec<_>>().join(", ")
    }

    /// What is left out, and whether the rest agrees with the config.
    pub fn notes(&self, shape: Option<&Shape>) -> Vec<String> {
        let number = |values: Count| count(values.try_into().unwrap_or(u64::MAX));
        let left_out = self.spare.iter().map(|(why, (tensors, values, size, first))| {
            let why = match why {
                Spare::Buffer => {
                    "masks and tables that are no parameters, and that engines make for themselves"
                }
                Spare::TiedHead => "the output head is tied to the embedding, so it is loaded once",
                Spare::DraftLayer => "engines load the layers that predict further tokens only to speculate",
            };
            format!(
                "The files hold {} more values ({}) in {} such as {first}. They are left out: {why}.",
                number(*values),
                bytes(saturated(*size)),
                counted(*tensors, "tensor")
            )
        });
        let by_config =
            shape.filter(|shape| !self.is_gguf && !shape.has_unknown_tower).map(tensors::parameters);
        let agreement = by_config.map(|by_config| match self.parameters {
            None => "The files pack several values into each integer, so the parameters are counted from the config.".to_owned(),
            Some(found) if found == by_config => "The parameters in the files agree with the config.".to_owned(),
            Some(found) => format!(
                "The files have {} parameters and the config implies {}, so they may not be of one model. The weights \
                 are the files', and the rest is from the config.",
                number(found),
                number(by_config)
            ),
        });
        left_out.chain(agreement).collect()
    }
}

fn spare(tensor: &StoredTensor, shape: Option<&Shape>, has_embedding: bool) -> Option<Spare> {
    // A linear layer's bias has one dimension, and a causal mask has four.
    let is_layer_bias = tensor.name.ends_with(".bias") && tensor.dimensions.len() == 1;
    if BUFFERS.iter().any(|end| tensor.name.ends_with(end)) && !is_layer_bias {
        return Some(Spare::Buffer);
    }
    let shape = shape?;
    if shape.ties_embeddings && has_embedding && tensor.name.ends_with("lm_head.weight") {
        return Some(Spare::TiedHead);
    }
    let layer: Count = tensor.name.strip_prefix("model.layers.")?.split('.').next()?.parse().ok()?;
    (shape.layers..shape.layers + shape.draft_layers).contains(&layer).then_some(Spare::DraftLayer)
}

fn is_a_parameter(name: &str, shape: Option<&Shape>) -> bool {
    let has_buffers =
        shape.and_then(|shape| shape.experts).is_some_and(|experts| experts.has_score_correction);
    let is_a_scale = SCALES.iter().any(|part| name.contains(part)) && !name.ends_with("per_expert_scale");
    !(is_a_scale || has_buffers && name.ends_with("e_score_correction_bias"))
}
