//! Decoders with attention in every layer, by how they differ from Llama.

use super::encoders::encoder_alone;
use super::family::{Family, GROUPED, PLAIN};
use super::parts::{attention_bias, deepseek_experts, experts, latent, qwen_experts, qwen_shared_experts};
use crate::config::Config;
use crate::shape::{Cache, Experts, Layer, Length, QkNorms, Shape, Window};
use crate::tensor::{Role, Split, Tensors};
use crate::{Count, Problem, tensors};

const LOCAL_EXPERTS: &[(&str, &str)] = &[("num_experts", "num_local_experts")];
const MIXTRAL_KEYS: &[(&str, &str)] =
    &[("num_experts", "num_local_experts"), ("moe_intermediate_size", "intermediate_size")];
const DEEPSEEK: Family =
    Family { aliases: &[("num_experts", "n_routed_experts")], ignored: &["qk_head_dim"], ..PLAIN };
const QWEN: Family = Family {
    aliases: LOCAL_EXPERTS,
    ignored: &["sliding_window", "max_window_layers", "use_qk_norm", "attention_bias"],
    ..GROUPED
};

pub const FAMILIES: &[Family] = &[
    Family {
        name: "Llama",
        model_types: &["llama"],
        class_defaults: &[
            ("num_hidden_layers", 32),
            ("hidden_size", 4096),
            ("intermediate_size", 11_008),
            ("num_attention_heads", 32),
            ("vocab_size", 32_000),
            ("max_position_embeddings", 2048),
        ],
        adjust: |shape, config| {
            shape.has_mlp_bias = config.flag("mlp_bias")?.unwrap_or(false);
            attention_bias(shape, config)
        },
        ..PLAIN
    },
    Family {
        name: "Mistral",
        model_types: &["mistral", "ministral"],
        class_defaults: &[
            ("num_hidden_layers", 32),
            ("hidden_size", 4096),
            ("intermediate_size", 14_336),
            ("num_attention_heads", 32),
            ("num_key_value_heads", 8),
            ("vocab_size", 32_000),
        ],
        // Only a null turns its window off.
        adjust: |shape, config| {
            shape.slide(&config.clone().with_omitted([("sliding_window", 4096.into())]), |_| true)
        },
        ..GROUPED
    },
    Family {
        name: "Ministral 3",
        model_types: &["ministral3"],
        defaults: &[("head_dim", 128)],
        adjust: |shape, config| shape.slide(config, |_| true),
        ..GROUPED
    },
    Family {
        name: "Mixtral",
        model_types: &["mixtral"],
        aliases: MIXTRAL_KEYS,
        adjust: |shape, config| {
            shape.experts = Some(experts(config, shape.layers)?);
            shape.slide(config, |_| true)
        },
        ..GROUPED
    },
    Family {
        name: "Qwen 2",
        model_types: &["qwen2"],
        class_defaults: &[
            ("num_hidden_layers", 32),
            ("hidden_size", 4096),
            ("intermediate_size", 22_016),
            ("num_attention_heads", 32),
            ("num_key_value_heads", 32),
            ("vocab_size", 151_936),
        ],
        adjust: qwen2,
        ..QWEN
    },
    Family {
        name: "Qwen 2 VL",
        model_types: &["qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text"],
        adjust: qwen2,
        ..QWEN
    },
    Family {
        name: "Qwen 2 MoE",
        model_types: &["qwen2_moe"],
        adjust: |shape, config| qwen_shared_experts(shape, config).and_then(|()| qwen2(shape, config)),
        ..QWEN
    },
    Family { name: "Qwen 3", model_types: &["qwen3"], defaults: &[("head_dim", 128)], adjust: qwen3, ..QWEN },
    Family {
        name: "Qwen 3 VL",
        model_types: &["qwen3_vl", "qwen3_vl_text"],
        defaults: &[("head_dim", 128)],
        adjust: qwen3,
        ..QWEN
    },
    Family {
        name: "Qwen 3 MoE",
        model_types: &["qwen3_moe", "qwen3_vl_moe", "qwen3_vl_moe_text"],
        required: &["num_key_value_heads", "head_dim"],
        adjust: |shape, config| {
            shape.experts = Some(qwen_experts(shape, config)?);
            qwen3(shape, config)
        },
        ..QWEN
    },
    Family {
        name: "Gemma",
        model_types: &["gemma"],
        defaults: &[("head_dim", 256)],
        class_defaults: &[
            ("num_hidden_layers", 28),
            ("hidden_size", 3072),
            ("intermediate_size", 24_576),
            ("num_attention_heads", 16),
            ("num_key_value_heads", 16),
            ("vocab_size", 256_000),
        ],
        adjust: gemma,
        ..GROUPED
    },
    Family {
        name: "Gemma 2",
        model_types: &["gemma2"],
        defaults: &[("head_dim", 256), ("sliding_window", 4096), ("sliding_window_pattern", 2)],
        class_defaults: &[
            ("num_hidden_layers", 26),
            ("hidden_size", 2304),
            ("intermediate_size", 9216),
            ("num_attention_heads", 8),
            ("num_key_value_heads", 4),
            ("vocab_size", 256_000),
        ],
        ignored: &["sliding_window_size"],
        adjust: gemma2,
        ..GROUPED
    },
    Family {
        name: "Gemma 3",
        model_types: &["gemma3_text", "gemma3"],
        aliases: &[("sliding_window_pattern", "_sliding_window_pattern")],
        defaults: &[
            ("vocab_size", 262_208),
            ("num_attention_heads", 8),
            ("num_key_value_heads", 4),
            ("head_dim", 256),
            ("max_position_embeddings", 131_072),
            ("sliding_window", 4096),
            ("sliding_window_pattern", 6),
        ],
        class_defaults: &[("num_hidden_layers", 26), ("hidden_size", 2304), ("intermediate_size", 9216)],
        adjust: |shape, config| {
            shape.qk_norms = QkNorms::OfEachHead;
            gemma2(shape, config)?;
            // EmbeddingGemma.
            if config.is_set("use_bidirectional_attention")? {
                shape.window = None;
                encoder_alone(shape, config)?;
            }
            Ok(())
        },
        ..PLAIN
    },
    Family {
        name: "Gemma 4",
        model_types: &["gemma4_text", "gemma4"],
        aliases: &[("num_experts_per_tok", "top_k_experts")],
        defaults: &[("head_dim", 256), ("sliding_window", 512), ("hidden_size_per_layer_input", 256)],
        required: &["num_key_value_heads", "layer_types"],
        ignored: &["vocab_size_per_layer_input", "num_global_key_value_heads", "global_head_dim"],
        adjust: gemma4,
        ..PLAIN
    },
    Family {
        name: "Llama 4",
        model_types: &["llama4_text", "llama4"],
        aliases: &[
            ("num_experts", "num_local_experts"),
            ("moe_intermediate_size", "intermediate_size"),
            ("sliding_window", "attention_chunk_size"),
        ],
        defaults: &[("head_dim", 128)],
        ignored: &["use_qk_norm"],
        adjust: llama4,
        ..GROUPED
    },
    Family {
        name: "Llama 3.2 Vision",
        model_types: &["mllama_text_model", "mllama"],
        required: &["num_key_value_heads", "cross_attention_layers"],
        adjust: mllama,
        ..PLAIN
    },
    Family {
        name: "gpt-oss",
        model_types: &["gpt_oss"],
        aliases: MIXTRAL_KEYS,
        defaults: &[("head_dim", 64), ("sliding_window", 128)],
        ignored: &["experts_per_token"],
        adjust: |shape, config| {
            let routed = experts(config, shape.layers)?;
            shape.has_qkv_bias = config.flag("attention_bias")?.unwrap_or(true);
            (shape.has_output_bias, shape.has_mlp_bias, shape.experts) =
                (shape.has_qkv_bias, true, Some(routed));
            // Attention sinks, and the router's bias.
            shape.extras.vectors(shape.layers, shape.heads);
            shape.extras.vectors(shape.layers, routed.count);
            shape.slide(config, |layer| layer % 2 == 0)
        },
        ..GROUPED
    },
    Family {
        name: "GLM 4.5",
        model_types: &["glm4_moe"],
        required: &["num_key_value_heads"],
        adjust: |shape, config| {
            shape.has_qkv_bias = config.is_set("attention_bias")?;
            shape.qk_norms = if config.is_set("use_qk_norm")? { QkNorms::OfEachHead } else { QkNorms::None };
            balanced_experts(shape, config)
        },
        ..DEEPSEEK
    },
    Family { name: "GLM 5", model_types: &["glm_moe_dsa"], adjust: sparse_attention, ..DEEPSEEK },
    Family { name: "OLMo 2", model_types: &["olmo2"], adjust: olmo, ..PLAIN },
    Family {
        name: "OLMo 3",
        model_types: &["olmo3"],
        defaults: &[("sliding_window", 4096)],
        adjust: |shape, config| {
            olmo(shape, config).and_then(|()| shape.slide(config, |layer| layer % 4 != 3))
        },
        ..PLAIN
    },
    Family {
        name: "MiniMax M2",
        model_types: &["minimax_m2"],
        aliases: MIXTRAL_KEYS,
        defaults: &[("head_dim", 128)],
        ignored: &[
            "use_qk_norm",
            "qk_norm_type",
            "use_routing_bias",
            "attn_type_list",
            "mlp_intermediate_size",
        ],
        adjust: |shape, config| {
            shape.qk_norms = QkNorms::OfAllHeads;
            shape.experts = Some(Experts { has_score_correction: true, ..experts(config, shape.layers)? });
            Ok(())
        },
        ..GROUPED
    },
    Family {
        name: "Phi-3",
        model_types: &["phi3"],
        ignored: &["full_attn_mod"],
        adjust: |shape, config| shape.slide(config, |_| true),
        ..PLAIN
    },
    Family { name: "DeepSeek MoE", model_types: &["deepseek"], adjust: deepseek_experts, ..DEEPSEEK },
    Family {
        name: "DeepSeek V2",
        model_types: &["deepseek_v2", "deepseek2"],
        adjust: |shape, config| latent(shape, config).and_then(|()| deepseek_experts(shape, config)),
        ..DEEPSEEK
    },
    Family {
        name: "DeepSeek V3",
        model_types: &["deepseek_v3", "kimi_k2"],
        adjust: |shape, config| {
            latent(shape, config).and_then(|()| balanced_experts(shape, config))?;
            // Its published count has the routers' biases as parameters.
            if let Some(experts) = &mut shape.experts {
                experts.has_score_correction = false;
                shape.extras.vectors(experts.layers, experts.count);
            }
            Ok(())
        },
        ..DEEPSEEK
    },
    Family { name: "DeepSeek V3.2", model_types: &["deepseek_v32"], adjust: sparse_attention, ..DEEPSEEK },
    Family {
        name: "GPT-2",
        model_types: &["gpt2"],
        aliases: &[
            ("hidden_size", "n_embd"),
            ("num_hidden_layers", "n_layer"),
            ("num_attention_heads", "n_head"),
            ("max_position_embeddings", "n_positions"),
            ("intermediate_size", "n_inner"),
        ],
        adjust: |shape, config| {
            *shape = Shape {
                max_positions: Some(config.size("max_position_embeddings")?),
                mlp_width: config.optional_size("intermediate_size")?.unwrap_or(4 * shape.hidden),
                is_mlp_gated: false,
                learns_positions: true,
                ties_embeddings: true,
                has_qkv_bias: true,
                has_output_bias: true,
                has_mlp_bias: true,
                has_norm_bias: true,
                ..shape.clone()
            };
            Ok(())
        },
        ..PLAIN
    },
];

fn qwen2(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.has_qkv_bias = config.flag("qkv_bias")?.unwrap_or(true);
    qwen_window(shape, config)
}

fn qwen3(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.qk_norms = QkNorms::OfEachHead;
    attention_bias(shape, config).and_then(|()| qwen_window(shape, config))
}

fn qwen_window(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    if config.flag("use_sliding_window")? != Some(true) {
        return Ok(());
    }
    let full_layers = config.optional_count("max_window_layers")?.unwrap_or(shape.layers);
    shape.slide(config, |layer| layer >= full_layers)
}

fn gemma(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.ties_embeddings = true;
    attention_bias(shape, config)
}

fn gemma2(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.norms_per_layer = 4;
    let period = config.size("sliding_window_pattern")?;
    gemma(shape, config).and_then(|()| shape.slide(config, |layer| (layer + 1) % period != 0))
}

fn gemma4(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let Shape { layers, hidden, .. } = *shape;
    gemma(shape, config)?;
    (shape.norms_per_layer, shape.qk_norms) = (4, QkNorms::OfEachHead);
    shape.mlp_width = config.size("intermediate_size")?;
    let usual = |layer| if layer % 6 == 5 || layer + 1 == layers { Layer::Full } else { Layer::Sliding };
    let kinds = shape.kinds(config, &[Layer::Sliding, Layer::Full], usual)?;
    // The last layers read the cache of an earlier one.
    let borrowing = config.optional_count("num_kv_shared_layers")?.unwrap_or(0).min(layers);
    let (own, borrowed) = kinds.split_at((layers - borrowing) as usize);

    // Full attention has wider heads, and may use its keys as its values.
    let reuses_keys = config.is_set("attention_k_eq_v")?;
    let (head_size, kv_heads) = match config.section("per_layer_config").and_then(|all| all.sections().next())
    {
        Some(full) => (full.size("head_dim")?, full.optional_size("num_key_value_heads")?),
        None => (
            config.size_or("global_head_dim", 512)?,
            config.optional_size("num_global_key_value_heads")?.filter(|_| reuses_keys),
        ),
    };
    let attention_layers = Layer::Full.count(own);
    let full =
        Shape { head_size, kv_heads: kv_heads.unwrap_or(shape.kv_heads), attention_layers, ..shape.clone() };
    let mut extras = Tensors::default();
    tensors::attention(&mut extras, &full);
    extras.0.retain(|tensor| !reuses_keys || tensor.role != Role::Projection("v_proj"));
    shape.extra_caches.push(full.usual_cache(attention_layers, Length::EveryToken));
    shape.attend_in(Layer::Sliding.count(own));
    shape.window = Some(Window { tokens: config.size("sliding_window")?, layers: shape.cached_layers });
    for (kind, size) in [(Layer::Sliding, shape.head_size), (Layer::Full, head_size)] {
        extras.projections("q_proj", kind.count(borrowed), shape.heads * size, hidden);
        extras.projections("o_proj", kind.count(borrowed), hidden, shape.heads * size);
        extras.vectors(kind.count(borrowed), size);
    }

    let doubled = borrowing * Count::from(config.is_set("use_double_wide_mlp")?);
    tensors::mlps(&mut extras, shape, doubled, shape.mlp_width, hidden);
    if config.is_set("enable_moe_block")? {
        let routed = Experts { shared_width: shape.mlp_width, ..experts(config, layers)? };
        // Three more norms, and the router's scales.
        extras.vectors(4 * layers, hidden);
        extras.vectors(layers, routed.count);
        shape.experts = Some(routed);
    }
    if let Some(size) = config.optional_count("hidden_size_per_layer_input")?.filter(|size| *size > 0) {
        let words = config.size_or("vocab_size_per_layer_input", shape.vocabulary)?;
        extras.add(Role::Embedding, Split::Evenly, 1, words, layers * size);
        extras.matrices(3 * layers, size, hidden);
        extras.vectors(layers, hidden);
        extras.vectors(1, size);
    }
    shape.extras = extras;
    Ok(())
}

fn llama4(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let (listed, step) =
        (config.layers_named("moe_layers")?, config.size_or("interleave_moe_layer_step", 1)?);
    let is_routed = |layer| listed.as_ref().map_or((layer + 1) % step == 0, |listed| listed.contains(&layer));
    let routed = experts(config, shape.count_layers(is_routed))?;
    shape.experts = Some(Experts { shared_width: routed.width, ..routed });
    let dense_width = config.size_or("intermediate_size_mlp", 16_384)?;
    shape.mlp_width = dense_width * Count::from(shape.dense_layers() > 0);
    // The layers with rotary positions attend within a chunk.
    let rotates = config.list_of_layers("no_rope_layers", shape.layers)?;
    let period = config.size_or("no_rope_layer_interval", 4)?;
    shape.slide(config, |layer| {
        rotates.get(layer as usize).map_or((layer + 1) % period != 0, |flag| flag == 1)
    })?;
    attention_bias(shape, config)
}

/// Some layers attend to the image, and cache nothing of the text.
fn mllama(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    const SPECIAL_TOKENS: Count = 8;
    let listed = config.layers_named("cross_attention_layers")?.unwrap_or_default();
    let crossing = shape.count_layers(|layer| listed.contains(&layer));
    shape.cached_layers -= crossing;
    // Their norms of queries and keys, and their gates.
    shape.extras.vectors(2 * crossing, shape.head_size);
    shape.extras.vectors(2 * crossing, 1);
    shape.extras.add(Role::Embedding, Split::Evenly, 1, SPECIAL_TOKENS, shape.hidden);
    Ok(())
}

fn olmo(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.qk_norms = QkNorms::OfAllHeads;
    attention_bias(shape, config)
}

fn balanced_experts(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    deepseek_experts(shape, config)?;
    shape.experts.iter_mut().for_each(|experts| experts.has_score_correction = true);
    shape.draft_layers = config.optional_count("num_nextn_predict_layers")?.unwrap_or(0);
    Ok(())
}

/// Latent attention, with an indexer that picks the tokens to attend to and caches a key of its own.
fn sparse_attention(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    latent(shape, config).and_then(|()| balanced_experts(shape, config))?;
    shape.kinds(config, &[Layer::Full], |_| Layer::Full)?;
    let (heads, size) = (config.size("index_n_heads")?, config.size("index_head_dim")?);
    let listed = config.list_of_layers("indexer_types", shape.layers)?;
    let period = config.size_or("index_topk_freq", 1)?;
    let offset = config.optional_count("index_skip_topk_offset")?.unwrap_or(2);
    let pattern = config.text("index_topk_pattern").unwrap_or_default().as_bytes();
    let layers =
        shape.count_layers(|layer| match (listed.get(layer as usize), pattern.get(layer as usize)) {
            (Some(kind), _) => kind != "shared",
            (None, Some(letter)) => *letter != b'S',
            (None, None) => (layer + 1).saturating_sub(offset) % period == 0,
        });
    shape.extras.add(
        Role::Projection("wq_b"),
        Split::Whole,
        layers,
        heads * size,
        config.size("q_lora_rank")?,
    );
    shape.extras.add(Role::Projection("wk"), Split::Whole, layers, size, shape.hidden);
    shape.extras.matrices(layers, heads, shape.hidden);
    shape.extras.vectors(2 * layers, size);
    shape.extra_caches.push(Cache { layers, values: size, split: Split::Whole, length: Length::EveryToken });
    Ok(())
}
