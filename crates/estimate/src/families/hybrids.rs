//! Decoders in which linear or recurrent layers, with a state of fixed size, replace some attention.

use super::family::{Family, GROUPED};
use super::parts::{attention_bias, experts, qwen_shared_experts};
use crate::config::Config;
use crate::shape::{Experts, Layer, QkNorms, Shape, State};
use crate::{Count, Problem};

const QWEN: Family = Family {
    aliases: &[("num_experts", "num_local_experts")],
    defaults: &[("head_dim", 256)],
    ignored: &["attn_output_gate"],
    adjust: |shape, config| delta_net(shape, config).and_then(|()| qwen_shared_experts(shape, config)),
    ..GROUPED
};

pub const FAMILIES: &[Family] = &[
    Family { name: "Qwen 3 Next", model_types: &["qwen3_next"], ..QWEN },
    Family { name: "Qwen 3.5", model_types: &["qwen3_5", "qwen3_5_text"], adjust: delta_net, ..QWEN },
    Family { name: "Qwen 3.5 MoE", model_types: &["qwen3_5_moe", "qwen3_5_moe_text"], ..QWEN },
    Family {
        name: "MiniMax Text",
        model_types: &["minimax"],
        aliases: &[("num_experts", "num_local_experts"), ("moe_intermediate_size", "intermediate_size")],
        ignored: &[
            "block_size",
            "full_attn_alpha_factor",
            "full_attn_beta_factor",
            "linear_attn_alpha_factor",
            "linear_attn_beta_factor",
            "mlp_alpha_factor",
            "mlp_beta_factor",
        ],
        adjust: lightning,
        ..GROUPED
    },
    Family {
        name: "Nemotron-H",
        model_types: &["nemotron_h"],
        aliases: &[
            ("num_experts", "n_routed_experts"),
            ("layer_types", "layers_block_type"),
            ("head_dim", "attention_head_dim"),
        ],
        defaults: &[("head_dim", 128)],
        ignored: &[
            "chunk_size",
            "n_shared_experts",
            "n_routed_experts",
            "num_experts_per_tok",
            "moe_intermediate_size",
            "moe_shared_expert_intermediate_size",
            "intermediate_size",
        ],
        adjust: nemotron,
        ..GROUPED
    },
];

/// Makes the other layers linear, unless the config lists their types, and returns how many are.
fn interleave(shape: &mut Shape, config: &Config, is_full: impl Fn(Count) -> bool) -> Result<Count, Problem> {
    let usual = |layer| if is_full(layer) { Layer::Full } else { Layer::Linear };
    shape.attend_in(Layer::Full.count(&shape.kinds(config, &[Layer::Linear, Layer::Full], usual)?));
    Ok(shape.layers - shape.attention_layers)
}

/// Gated DeltaNet, and attention with a gate on its output.
fn delta_net(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let period = config.size_or("full_attention_interval", 4)?;
    let (layers, hidden) = (interleave(shape, config, |layer| (layer + 1) % period == 0)?, shape.hidden);
    let (key_size, value_size) = (config.size("linear_key_head_dim")?, config.size("linear_value_head_dim")?);
    let (heads, kernel) = (config.size("linear_num_value_heads")?, config.size("linear_conv_kernel_dim")?);
    let values = heads * value_size;
    let convolved = 2 * config.size("linear_num_key_heads")? * key_size + values;
    shape.extras.projections("in_proj", layers, convolved + values, hidden);
    shape.extras.projections("out_proj", layers, hidden, values);
    shape.extras.matrices(2 * layers, heads, hidden);
    shape.extras.matrices(layers, convolved, kernel);
    shape.extras.vectors(2 * layers, heads);
    shape.extras.vectors(layers, value_size);
    shape.state = State { layers, convolution: convolved * kernel, recurrent: values * key_size };

    shape.qk_norms = QkNorms::OfEachHead;
    attention_bias(shape, config)?;
    let gates = shape.heads * shape.head_size;
    shape.extras.projections("q_proj", shape.attention_layers, gates, hidden);
    shape.extras.vectors(shape.attention_layers * Count::from(shape.has_qkv_bias), gates);
    Ok(())
}

fn lightning(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let (layers, inner) = (interleave(shape, config, |layer| layer % 2 == 0)?, shape.heads * shape.head_size);
    // Queries, keys, values and a gate.
    shape.extras.projections("in_proj", layers, 4 * inner, shape.hidden);
    shape.extras.projections("out_proj", layers, shape.hidden, inner);
    shape.extras.vectors(layers, inner);
    shape.state = State { layers, convolution: 0, recurrent: inner * shape.head_size };
    shape.experts = Some(experts(config, shape.layers)?);
    Ok(())
}

/// A layer is Mamba-2, attention, an MLP or experts, and never two of them.
fn nemotron(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    const KINDS: [Layer; 4] = [Layer::Linear, Layer::Full, Layer::Mlp, Layer::Experts];
    const PATTERN: &str = "hybrid_override_pattern";
    let letters = config.text(PATTERN).unwrap_or_default();
    let pattern: Vec<_> = letters.chars().filter_map(|letter| Some(KINDS["M*-E".find(letter)?])).collect();
    if config.list("layer_types")?.is_empty() && [pattern.len(), letters.len()] != [shape.layers as usize; 2]
    {
        return Err(config.bad(
            PATTERN,
            format!("{letters:?}"),
            format!("M, *, - or E for each of {} layers", shape.layers),
        ));
    }
    let kinds = shape.kinds(config, &KINDS, |layer| pattern[layer as usize])?;
    let [layers, attending, dense, routed] = KINDS.map(|kind| kind.count(&kinds));
    shape.attend_in(attending);
    (shape.mlp_layers, shape.norms_per_layer, shape.is_mlp_gated) = (dense + routed, 1, false);
    if routed > 0 {
        let (shared_width, input_size) =
            (config.size("moe_shared_expert_intermediate_size")?, config.optional_size("moe_latent_size")?);
        shape.experts = Some(Experts {
            shared_width,
            input_size,
            has_score_correction: true,
            ..experts(config, routed)?
        });
        shape.extras.matrices(2 * routed, input_size.unwrap_or(0), shape.hidden);
    }

    let (heads, state) = (config.size("mamba_num_heads")?, config.size("ssm_state_size")?);
    let (inner, kernel) = (heads * config.size("mamba_head_dim")?, config.size("conv_kernel")?);
    let convolved = inner + 2 * config.size("n_groups")? * state;
    shape.extras.projections("in_proj", layers, inner + convolved + heads, shape.hidden);
    shape.extras.projections("out_proj", layers, shape.hidden, inner);
    shape.extras.linears(layers, convolved, kernel, config.flag("use_conv_bias")?.unwrap_or(true));
    shape.extras.vectors(3 * layers, heads);
    shape.extras.vectors(layers, inner);
    shape.state = State { layers, convolution: convolved * kernel, recurrent: inner * state };
    Ok(())
}
