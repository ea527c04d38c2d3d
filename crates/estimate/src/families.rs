//! How each family of models differs from Llama. To add one, add an entry to `FAMILIES`.

use crate::config::Config;
use crate::shape::{Experts, Latent, Shape};
use crate::tensors::{Role, Split, Tensor};
use crate::{Count, Problem};
use vramtrace_text::words::excerpt;

/// The ends of the names of the classes that are a decoder with its output head.
const DECODER_CLASSES: [&str; 2] = ["forcausallm", "lmheadmodel"];

struct Family {
    name: &'static str,
    /// As `model_type` or GGUF's `general.architecture` has them.
    model_types: &'static [&'static str],
    aliases: &'static [(&'static str, &'static str)],
    /// The values that its configs leave out.
    defaults: &'static [(&'static str, u64)],
    /// Keys whose usual default would be wrong for its models.
    required: &'static [&'static str],
    adjust: fn(&mut Shape, &Config) -> Result<(), Problem>,
}

const PLAIN: Family =
    Family { name: "", model_types: &[], aliases: &[], defaults: &[], required: &[], adjust: |_, _| Ok(()) };

const GROUPED: Family = Family { required: &["num_key_value_heads"], ..PLAIN };

const FAMILIES: &[Family] = &[
    Family {
        name: "Llama",
        model_types: &["llama"],
        adjust: |shape, config| {
            shape.has_mlp_bias = config.flag("mlp_bias")?.unwrap_or(false);
            attention_bias(shape, config)
        },
        ..PLAIN
    },
    Family {
        name: "Mistral",
        model_types: &["mistral", "ministral"],
        adjust: |shape, config| shape.slide(config, |_| true),
        ..GROUPED
    },
    Family {
        name: "Mixtral",
        model_types: &["mixtral"],
        aliases: &[("num_experts", "num_local_experts"), ("moe_intermediate_size", "intermediate_size")],
        adjust: |shape, config| {
            shape.experts = Some(experts(config, shape.layers)?);
            shape.slide(config, |_| true)
        },
        ..GROUPED
    },
    Family { name: "Qwen 2", model_types: &["qwen2"], adjust: qwen2, ..GROUPED },
    Family {
        name: "Qwen 2 MoE",
        model_types: &["qwen2_moe"],
        adjust: |shape, config| {
            let shared_width = config.size("shared_expert_intermediate_size")?;
            shape.experts =
                Some(Experts { shared_width, has_shared_gate: true, ..qwen_experts(shape, config)? });
            qwen2(shape, config)
        },
        ..GROUPED
    },
    Family {
        name: "Qwen 3",
        model_types: &["qwen3"],
        defaults: &[("head_dim", 128)],
        adjust: qwen3,
        ..GROUPED
    },
    Family {
        name: "Qwen 3 MoE",
        model_types: &["qwen3_moe"],
        required: &["num_key_value_heads", "head_dim"],
        adjust: |shape, config| {
            shape.experts = Some(qwen_experts(shape, config)?);
            qwen3(shape, config)
        },
        ..PLAIN
    },
    Family {
        name: "Gemma",
        model_types: &["gemma"],
        defaults: &[("head_dim", 256)],
        adjust: gemma,
        ..GROUPED
    },
    Family {
        name: "Gemma 2",
        model_types: &["gemma2"],
        defaults: &[("head_dim", 256), ("sliding_window", 4096), ("sliding_window_pattern", 2)],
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
        adjust: |shape, config| {
            shape.has_qk_norms = true;
            gemma2(shape, config)
        },
        ..PLAIN
    },
    Family {
        name: "Phi-3",
        model_types: &["phi3"],
        adjust: |shape, config| shape.slide(config, |_| true),
        ..PLAIN
    },
    Family {
        name: "DeepSeek MoE",
        model_types: &["deepseek"],
        aliases: &[("num_experts", "n_routed_experts")],
        adjust: deepseek_experts,
        ..PLAIN
    },
    Family {
        name: "DeepSeek V2",
        model_types: &["deepseek_v2", "deepseek2"],
        aliases: &[("num_experts", "n_routed_experts")],
        adjust: deepseek2,
        ..PLAIN
    },
    Family {
        name: "DeepSeek V3",
        model_types: &["deepseek_v3", "kimi_k2"],
        aliases: &[("num_experts", "n_routed_experts")],
        adjust: |shape, config| {
            deepseek2(shape, config)?;
            shape.experts.iter_mut().for_each(|experts| experts.has_router_bias = true);
            shape.draft_layers = config.optional_count("num_nextn_predict_layers")?.unwrap_or(0);
            Ok(())
        },
        ..PLAIN
    },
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

pub fn names() -> String {
    FAMILIES.iter().map(|family| family.name).collect::<Vec<_>>().join(", ")
}

pub fn shape_of(outer: &Config) -> Result<Shape, Problem> {
    let nested = outer.section("text_config");
    let family = match &nested {
        Some(text) if text.get("model_type").is_some() => family_of(text, None)?,
        Some(_) => family_of(outer, None)?,
        None => family_of(outer, outer.list("architectures")?.first().and_then(|class| class.as_str()))?,
    };
    let config = nested.as_ref().unwrap_or(outer).clone().completed(family.aliases, family.defaults);
    family.required.iter().try_for_each(|key| config.require_mention(key))?;
    let mut shape = Shape::dense(family.name, &config)?;
    (family.adjust)(&mut shape, &config)?;
    shape.ties_embeddings = outer.flag("tie_word_embeddings")?.unwrap_or(shape.ties_embeddings);
    shape.finish(&config)?;
    match outer.section("vision_config") {
        Some(vision) if outer.text("model_type") == Some("gemma3") => shape.towers = siglip(&vision, &shape)?,
        vision => shape.has_unknown_tower = vision.is_some() || outer.get("audio_config").is_some(),
    }
    Ok(shape)
}

/// Refuses a `class` that is not a known decoder, since a classifier has other tensors.
fn family_of(config: &Config, class: Option<&str>) -> Result<&'static Family, Problem> {
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let named =
        |name: &str| FAMILIES.iter().find(|family| family.model_types.iter().any(|own| plain(own) == name));
    let unknown = |name: &str| Problem::UnknownArchitecture(excerpt(name));
    let by_type =
        config.text("model_type").map(|name| named(&plain(name)).ok_or_else(|| unknown(name))).transpose()?;
    let by_class = class.map(|class| {
        let name = plain(class);
        DECODER_CLASSES.iter().find_map(|end| named(name.strip_suffix(end)?)).ok_or_else(|| unknown(class))
    });
    by_type.or(by_class.transpose()?).ok_or_else(|| config.missing("model_type"))
}

fn attention_bias(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.has_qkv_bias = config.flag("attention_bias")?.unwrap_or(false);
    shape.has_output_bias = shape.has_qkv_bias;
    Ok(())
}

fn experts(config: &Config, layers: Count) -> Result<Experts, Problem> {
    let (count, per_token) = (config.size("num_experts")?, config.size("num_experts_per_tok")?);
    if per_token > count {
        return Err(config.bad("num_experts_per_tok", per_token, format!("at most the {count} experts")));
    }
    Ok(Experts {
        layers,
        count,
        per_token,
        width: config.size("moe_intermediate_size")?,
        ..Experts::default()
    })
}

fn qwen2(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.has_qkv_bias = config.flag("qkv_bias")?.unwrap_or(true);
    qwen_window(shape, config)
}

fn qwen3(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.has_qk_norms = true;
    attention_bias(shape, config).and_then(|()| qwen_window(shape, config))
}

fn qwen_window(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    if config.flag("use_sliding_window")? != Some(true) {
        return Ok(());
    }
    let full_layers = config.optional_count("max_window_layers")?.unwrap_or(shape.layers);
    shape.slide(config, |layer| layer >= full_layers)
}

fn qwen_experts(shape: &Shape, config: &Config) -> Result<Experts, Problem> {
    let step = config.optional_size("decoder_sparse_step")?.unwrap_or(1);
    let dense: std::collections::HashSet<_> =
        config.list("mlp_only_layers")?.iter().filter_map(|layer| layer.as_u64()).collect();
    experts(config, shape.count_layers(|layer| (layer + 1) % step == 0 && !dense.contains(&(layer as u64))))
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

fn deepseek_experts(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let first = config.optional_count("first_k_dense_replace")?.unwrap_or(0);
    let period = config.optional_size("moe_layer_freq")?.unwrap_or(1);
    let routed = experts(config, shape.count_layers(|layer| layer >= first && layer % period == 0))?;
    let shared_width = routed.width * config.optional_count("n_shared_experts")?.unwrap_or(0);
    shape.experts = Some(Experts { shared_width, ..routed });
    Ok(())
}

fn deepseek2(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    config.require_mention("q_lora_rank")?;
    let latent = Latent {
        query_rank: config.optional_count("q_lora_rank")?.filter(|rank| *rank > 0),
        kv_rank: config.size("kv_lora_rank")?,
        rotary_size: config.size("qk_rope_head_dim")?,
        value_size: config.size("v_head_dim")?,
    };
    shape.head_size = config.size("qk_nope_head_dim")? + latent.rotary_size;
    (shape.kv_heads, shape.latent) = (shape.heads, Some(latent));
    deepseek_experts(shape, config)
}

/// Gemma 3's vision tower, with the projection into the decoder.
fn siglip(config: &Config, decoder: &Shape) -> Result<Vec<Tensor>, Problem> {
    let (hidden, width) = (config.size("hidden_size")?, config.size("intermediate_size")?);
    let (layers, patch) = (config.size("num_hidden_layers")?, config.size("patch_size")?);
    let channels = config.optional_size("num_channels")?.unwrap_or(3);
    let patches = (config.size("image_size")? / patch).pow(2);
    let tensor =
        |count, rows, columns| Tensor { role: Role::Other, split: Split::Whole, count, rows, columns };
    Ok(vec![
        tensor(1, hidden, channels * patch * patch),
        tensor(1, patches, hidden),
        tensor(4 * layers, hidden, hidden),
        tensor(2 * layers, width, hidden),
        tensor(layers, width, 1),
        // In each layer two norms, their biases and five more. Then the patches' bias, and the last norms.
        tensor(9 * layers + 4, hidden, 1),
        tensor(1, decoder.hidden, hidden),
    ])
}
