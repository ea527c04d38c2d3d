//! The dimensions of a model, whatever its family.

use crate::config::Config;
use crate::tensor::{Split, Tensors};
use crate::{Count, Problem};

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// `None` if the shape is a guess.
    pub family: Option<&'static str>,
    pub head: Head,
    /// Those of the decoder, if there is an encoder too.
    pub layers: Count,
    /// How many of them have the usual attention, its KV cache, and an MLP or experts.
    pub attention_layers: Count,
    pub cached_layers: Count,
    pub mlp_layers: Count,
    pub encoder: Option<Encoder>,
    pub hidden: Count,
    pub vocabulary: Count,
    pub max_positions: Option<Count>,
    /// How many of them no token can have.
    pub reserved_positions: Count,
    /// An embedding for each position, in place of rotary tables.
    pub learns_positions: bool,
    pub ties_embeddings: bool,
    pub heads: Count,
    pub kv_heads: Count,
    /// Of a query and of a key.
    pub head_size: Count,
    pub latent: Option<Latent>,
    pub window: Option<Window>,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
    pub qk_norms: QkNorms,
    pub norms_per_layer: Count,
    pub has_norm_bias: bool,
    pub mlp_width: Count,
    pub is_mlp_gated: bool,
    pub has_mlp_bias: bool,
    pub experts: Option<Experts>,
    /// What the family has beyond the usual layers.
    pub extras: Tensors,
    pub extra_caches: Vec<Cache>,
    pub state: State,
    /// A vision tower, or the like.
    pub towers: Tensors,
    /// The config has one that is not in `towers`.
    pub has_unknown_tower: bool,
    /// Layers that predict further tokens. Files hold them, and engines load them only to speculate.
    pub draft_layers: Count,
    /// Why the shape may be wrong, as a sentence.
    pub doubt: Option<String>,
}

/// What is on top of the last layer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Head {
    /// A logit for each word of the vocabulary.
    #[default]
    Language,
    Labels {
        count: Count,
        is_per_token: bool,
    },
    /// The hidden states are the output.
    None,
    /// The same, with the decoder of an encoder-decoder left out.
    EncoderAlone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum QkNorms {
    #[default]
    None,
    OfEachHead,
    OfAllHeads,
}

/// Layers in which every token attends to every other.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    pub heads: Count,
    pub mlp_width: Count,
    /// If every input is padded to one length.
    pub fixed_tokens: Option<Count>,
}

/// What some layers keep of each token.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    pub layers: Count,
    /// In one layer.
    pub values: Count,
    pub split: Split,
    pub length: Length,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    EveryToken,
    Window(Count),
    Fixed(Count),
}

/// The values that linear and recurrent layers keep for a sequence, however long it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub layers: Count,
    /// In one layer. The first are in the model's type, and the others in f32.
    pub convolution: Count,
    pub recurrent: Count,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    Full,
    Sliding,
    Linear,
    Mlp,
    Experts,
}

/// The names in `layer_types`. The first of each kind is the usual one.
const LAYERS: [(&str, Layer); 10] = [
    ("sliding_attention", Layer::Sliding),
    ("chunked_attention", Layer::Sliding),
    ("full_attention", Layer::Full),
    ("attention", Layer::Full),
    ("indexed_attention", Layer::Full),
    ("deepseek_sparse_attention", Layer::Full),
    ("linear_attention", Layer::Linear),
    ("mamba", Layer::Linear),
    ("mlp", Layer::Mlp),
    ("moe", Layer::Experts),
];

/// Multi-head latent attention.
#[derive(Clone, Copy, Debug)]
pub struct Latent {
    pub query_rank: Option<Count>,
    pub kv_rank: Count,
    /// The part of `head_size` that is rotated.
    pub rotary_size: Count,
    pub value_size: Count,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub tokens: Count,
    /// How many layers slide.
    pub layers: Count,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Experts {
    /// How many layers have them in place of a dense MLP.
    pub layers: Count,
    pub count: Count,
    pub per_token: Count,
    pub width: Count,
    /// Of the experts that every token passes, together.
    pub shared_width: Count,
    pub has_shared_gate: bool,
    /// A bias on the router's scores, which balances the load.
    pub has_score_correction: bool,
    /// If they work on fewer values than the hidden size.
    pub input_size: Option<Count>,
}

impl Shape {
    /// Llama's layout, which the other families vary. Its MLP is left to `finish`.
    pub fn dense(family: Option<&'static str>, config: &Config) -> Result<Self, Problem> {
        let (hidden, heads) = (config.size("hidden_size")?, config.size("num_attention_heads")?);
        let kv_heads = config.optional_size("num_key_value_heads")?.unwrap_or(heads);
        if !heads.is_multiple_of(kv_heads) {
            return Err(config.bad(
                "num_key_value_heads",
                kv_heads,
                format!("a divisor of the {heads} heads"),
            ));
        }
        let head_size = match config.optional_size("head_dim")? {
            Some(size) => size,
            None if hidden.is_multiple_of(heads) || config.get("kv_lora_rank").is_some() => hidden / heads,
            // transformers rounds down, and a config that it saved has no key left out by mistake.
            None if hidden > heads && config.get("transformers_version").is_some() => hidden / heads,
            None => {
                return Err(config.bad("hidden_size", hidden, format!("a multiple of the {heads} heads")));
            }
        };
        let layers = config.layers()?;
        Ok(Self {
            family,
            layers,
            attention_layers: layers,
            cached_layers: layers,
            mlp_layers: layers,
            hidden,
            vocabulary: config.size("vocab_size")?,
            max_positions: config.optional_size("max_position_embeddings")?,
            heads,
            kv_heads,
            head_size,
            norms_per_layer: 2,
            is_mlp_gated: true,
            ..Self::default()
        })
    }

    /// Reads what only some models need.
    pub fn finish(&mut self, config: &Config) -> Result<(), Problem> {
        if self.mlp_width == 0 && self.dense_layers() > 0 {
            self.mlp_width = config.size("intermediate_size")?;
        }
        Ok(())
    }

    /// Each layer's kind, which is one of `allowed`. It is `usual`, unless the config lists them.
    pub fn kinds(
        &self,
        config: &Config,
        allowed: &[Layer],
        usual: impl Fn(Count) -> Layer,
    ) -> Result<Vec<Layer>, Problem> {
        let known = || LAYERS.into_iter().filter(|(_, kind)| allowed.contains(kind));
        let kind = |name: &serde_json::Value| {
            known().find(|(own, _)| name == own).map(|(_, kind)| kind).ok_or_else(|| {
                let names = allowed.iter().filter_map(|kind| Some(known().find(|own| own.1 == *kind)?.0));
                config.bad(
                    "layer_types",
                    name,
                    format!("{} for each layer", Vec::from_iter(names).join(" or ")),
                )
            })
        };
        match config.list_of_layers("layer_types", self.layers)? {
            [] => Ok((0..self.layers).map(usual).collect()),
            listed => listed.iter().map(kind).collect(),
        }
    }

    /// `slides` tells whether a layer does, unless the config lists the layers' types.
    pub fn slide(&mut self, config: &Config, slides: impl Fn(Count) -> bool) -> Result<(), Problem> {
        let usual = |layer| if slides(layer) { Layer::Sliding } else { Layer::Full };
        let layers = Layer::Sliding.count(&self.kinds(config, &[Layer::Sliding, Layer::Full], usual)?);
        let tokens = config.optional_count("sliding_window")?.filter(|tokens| *tokens > 0 && layers > 0);
        self.window = tokens.map(|tokens| Window { tokens, layers });
        Ok(())
    }

    /// Only so many layers have the usual attention.
    pub fn attend_in(&mut self, layers: Count) {
        (self.attention_layers, self.cached_layers) = (layers, layers);
    }

    /// The keys and values of `layers`, for every KV head.
    pub fn usual_cache(&self, layers: Count, length: Length) -> Cache {
        let values = self.kv_heads * (self.head_size + self.value_size());
        Cache { layers, values, split: Split::ByKvHeads(self.kv_heads), length }
    }

    pub fn count_layers(&self, is_counted: impl Fn(Count) -> bool) -> Count {
        (0..self.layers).filter(|layer| is_counted(*layer)).count() as Count
    }

    pub fn dense_layers(&self) -> Count {
        self.mlp_layers - self.experts.map_or(0, |experts| experts.layers)
    }

    pub fn value_size(&self) -> Count {
        self.latent.map_or(self.head_size, |latent| latent.value_size)
    }

    pub fn kv_heads_on_each(&self, gpus: Count) -> Count {
        self.kv_heads.div_ceil(gpus)
    }
}

impl Layer {
    pub fn count(self, kinds: &[Self]) -> Count {
        kinds.iter().filter(|kind| **kind == self).count() as Count
    }
}
