//! The dimensions of a decoder, whatever its family.

use crate::config::Config;
use crate::tensors::Tensor;
use crate::{Count, Problem};

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub family: &'static str,
    pub layers: Count,
    pub hidden: Count,
    pub vocabulary: Count,
    pub max_positions: Option<Count>,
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
    pub has_qk_norms: bool,
    pub norms_per_layer: Count,
    pub has_norm_bias: bool,
    pub mlp_width: Count,
    pub is_mlp_gated: bool,
    pub has_mlp_bias: bool,
    pub experts: Option<Experts>,
    /// A vision tower, or the like.
    pub towers: Vec<Tensor>,
    /// The config has one that is not in `towers`.
    pub has_unknown_tower: bool,
    /// Layers that predict further tokens. Files hold them, and engines load them only to speculate.
    pub draft_layers: Count,
}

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
    pub has_router_bias: bool,
}

impl Shape {
    /// Llama's layout, which the other families vary. Its MLP is left to `finish`.
    pub fn dense(family: &'static str, config: &Config) -> Result<Self, Problem> {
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
            None => {
                return Err(config.bad("hidden_size", hidden, format!("a multiple of the {heads} heads")));
            }
        };
        Ok(Self {
            family,
            layers: config.size("num_hidden_layers")?,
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

    /// Reads what every family reads, and what only some of their models need.
    pub fn finish(&mut self, config: &Config) -> Result<(), Problem> {
        self.ties_embeddings = config.flag("tie_word_embeddings")?.unwrap_or(self.ties_embeddings);
        if self.mlp_width == 0 && self.dense_layers() > 0 {
            self.mlp_width = config.size("intermediate_size")?;
        }
        Ok(())
    }

    /// `slides` tells whether a layer does, unless the config lists the layers' types.
    pub fn slide(&mut self, config: &Config, slides: impl Fn(Count) -> bool) -> Result<(), Problem> {
        let types = config.list("layer_types")?;
        if let Some(other) =
            types.iter().find(|kind| *kind != "sliding_attention" && *kind != "full_attention")
        {
            return Err(config.bad(
                "layer_types",
                other,
                "sliding_attention or full_attention for each layer",
            ));
        }
        let layers = match types.len() as Count {
            0 => self.count_layers(slides),
            listed if listed == self.layers => {
                self.count_layers(|layer| types[layer as usize] == "sliding_attention")
            }
            listed => {
                return Err(config.bad(
                    "layer_types",
                    format!("{listed} long"),
                    format!("{} long", self.layers),
                ));
            }
        };
        let tokens = config.optional_count("sliding_window")?.filter(|tokens| *tokens > 0 && layers > 0);
        self.window = tokens.map(|tokens| Window { tokens, layers });
        Ok(())
    }

    pub fn count_layers(&self, is_counted: impl Fn(Count) -> bool) -> Count {
        (0..self.layers).filter(|layer| is_counted(*layer)).count() as Count
    }

    pub fn dense_layers(&self) -> Count {
        self.layers - self.experts.map_or(0, |experts| experts.layers)
    }

    pub fn value_size(&self) -> Count {
        self.latent.map_or(self.head_size, |latent| latent.value_size)
    }

    /// A KV head is never split, so with more GPUs than heads each has a copy of one.
    pub fn kv_heads_on_each(&self, gpus: Count) -> Count {
        self.kv_heads.div_ceil(gpus)
    }
}
