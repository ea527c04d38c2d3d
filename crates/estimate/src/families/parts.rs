//! What several families have in common.

use crate::config::Config;
use crate::shape::{Experts, Latent, Shape};
use crate::{Count, Problem};

pub fn attention_bias(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.has_qkv_bias = config.flag("attention_bias")?.unwrap_or(false);
    shape.has_output_bias = shape.has_qkv_bias;
    Ok(())
}

pub fn experts(config: &Config, layers: Count) -> Result<Experts, Problem> {
    // If every layer has experts, this is not used.
    config.optional_count("intermediate_size")?;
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

pub fn qwen_experts(shape: &Shape, config: &Config) -> Result<Experts, Problem> {
    let step = config.optional_size("decoder_sparse_step")?.unwrap_or(1);
    let dense = config.layers_named("mlp_only_layers")?.unwrap_or_default();
    experts(config, shape.count_layers(|layer| (layer + 1) % step == 0 && !dense.contains(&layer)))
}

pub fn qwen_shared_experts(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let shared_width = config.size("shared_expert_intermediate_size")?;
    shape.experts = Some(Experts { shared_width, has_shared_gate: true, ..qwen_experts(shape, config)? });
    Ok(())
}

pub fn deepseek_experts(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let first = config.optional_count("first_k_dense_replace")?.unwrap_or(0);
    let period = config.size_or("moe_layer_freq", 1)?;
    let listed = config.list_of_layers("mlp_layer_types", shape.layers)?;
    let is_routed = |layer| {
        listed.get(layer as usize).map_or(layer >= first && layer % period == 0, |kind| kind == "sparse")
    };
    let routed = experts(config, shape.count_layers(is_routed))?;
    let shared_width = routed.width * config.optional_count("n_shared_experts")?.unwrap_or(0);
    shape.experts = Some(Experts { shared_width, ..routed });
    Ok(())
}

pub fn latent(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    config.require_mention("q_lora_rank")?;
    let latent = Latent {
        query_rank: config.optional_count("q_lora_rank")?.filter(|rank| *rank > 0),
        kv_rank: config.size("kv_lora_rank")?,
        rotary_size: config.size("qk_rope_head_dim")?,
        value_size: config.size("v_head_dim")?,
    };
    shape.head_size = config.size("qk_nope_head_dim")? + latent.rotary_size;
    (shape.kv_heads, shape.latent) = (shape.heads, Some(latent));
    Ok(())
}
