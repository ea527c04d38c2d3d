//! Encoders, alone or before a decoder.

use super::family::{Family, PLAIN};
use crate::config::Config;
use crate::shape::{Encoder, Head, Length, Shape};
use crate::tensor::Tensors;
use crate::{Count, Problem, tensors};

const BERT: Family = Family {
    defaults: &[("type_vocab_size", 2)],
    ignored: &[
        "pooler_fc_size",
        "pooler_num_attention_heads",
        "pooler_num_fc_layers",
        "pooler_size_per_head",
    ],
    adjust: bert,
    ..PLAIN
};

pub const FAMILIES: &[Family] = &[
    Family { name: "BERT", model_types: &["bert"], ..BERT },
    Family { name: "RoBERTa", model_types: &["roberta", "camembert"], adjust: roberta, ..BERT },
    Family { name: "XLM-RoBERTa", model_types: &["xlm_roberta"], adjust: roberta, ..BERT },
    Family {
        name: "ModernBERT",
        model_types: &["modernbert"],
        ignored: &[
            "global_attn_every_n_layers",
            "local_attention",
            "layer_types",
            "decoder_bias",
            "classifier_bias",
        ],
        adjust: modern_bert,
        ..PLAIN
    },
    Family {
        name: "T5",
        model_types: &["t5"],
        aliases: &[
            ("hidden_size", "d_model"),
            ("num_hidden_layers", "num_layers"),
            ("num_attention_heads", "num_heads"),
            ("head_dim", "d_kv"),
            ("intermediate_size", "d_ff"),
        ],
        defaults: &[("relative_attention_num_buckets", 32)],
        ignored: &["relative_attention_max_distance", "is_gated_act"],
        adjust: t5,
        ..PLAIN
    },
    Family {
        name: "Whisper",
        model_types: &["whisper"],
        aliases: &[
            ("hidden_size", "d_model"),
            ("num_hidden_layers", "decoder_layers"),
            ("num_attention_heads", "decoder_attention_heads"),
            ("intermediate_size", "decoder_ffn_dim"),
            ("max_position_embeddings", "max_target_positions"),
        ],
        ignored: &["classifier_proj_size"],
        adjust: whisper,
        ..PLAIN
    },
];

pub fn encoder_alone(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    if config.is_set("is_decoder")? {
        return Err(config.bad("is_decoder", true, "false in an encoder"));
    }
    (shape.cached_layers, shape.ties_embeddings) = (0, true);
    shape.mlp_width = config.size("intermediate_size")?;
    shape.encoder = Some(Encoder { heads: shape.heads, mlp_width: shape.mlp_width, fixed_tokens: None });
    Ok(())
}

/// Learnt positions, an MLP without a gate, and a bias everywhere.
fn original_transformer(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.max_positions = Some(config.size("max_position_embeddings")?);
    (shape.learns_positions, shape.is_mlp_gated) = (true, false);
    (shape.has_qkv_bias, shape.has_output_bias, shape.has_mlp_bias, shape.has_norm_bias) =
        (true, true, true, true);
    Ok(())
}

fn bert(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    encoder_alone(shape, config).and_then(|()| original_transformer(shape, config))?;
    let hidden = shape.hidden;
    shape.extras.matrices(1, config.optional_count("type_vocab_size")?.unwrap_or(0), hidden);
    // The pooler, or the first layer of the head.
    let is_pooled = !matches!(shape.head, Head::Labels { is_per_token: true, .. });
    shape.extras.linears(is_pooled.into(), hidden, hidden, true);
    if shape.head == Head::Language {
        shape.extras.vectors(2, hidden);
        shape.extras.vectors(1, shape.vocabulary);
    }
    if config.list("architectures")?.first().is_some_and(|class| class == "BertForPreTraining") {
        // The pooler too, and the head that says whether one sentence follows another.
        shape.extras.linears(1, hidden, hidden, true);
        shape.extras.linears(1, 2, hidden, true);
    }
    Ok(())
}

/// Its positions start after the padding token's index.
fn roberta(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    shape.reserved_positions = config.optional_count("pad_token_id")?.unwrap_or(1) + 1;
    bert(shape, config)
}

fn modern_bert(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    encoder_alone(shape, config)?;
    (shape.has_qkv_bias, shape.has_mlp_bias) = (config.is_set("attention_bias")?, config.is_set("mlp_bias")?);
    (shape.has_output_bias, shape.has_norm_bias) = (shape.has_qkv_bias, config.is_set("norm_bias")?);
    if shape.head != Head::None {
        shape.extras.linears(1, shape.hidden, shape.hidden, config.is_set("classifier_bias")?);
        shape.extras.vectors(1 + Count::from(shape.has_norm_bias), shape.hidden);
    }
    let has_bias = shape.head == Head::Language && config.flag("decoder_bias")?.unwrap_or(true);
    shape.extras.vectors(has_bias.into(), shape.vocabulary);
    Ok(())
}

/// Adds an encoder of `layers` like the decoder's, and the attention by which the decoder reads it.
fn feed_decoder(shape: &mut Shape, config: &Config, layers: Count, encoder: Encoder) -> Result<(), Problem> {
    if matches!(shape.head, Head::Labels { .. }) {
        return Err(config.bad("architectures", "a classifier", "the model itself, or one for generation"));
    }
    let mut extras = Tensors::default();
    tensors::attention(&mut extras, &Shape { attention_layers: layers + shape.layers, ..shape.clone() });
    tensors::mlps(&mut extras, shape, layers, encoder.mlp_width, shape.hidden);
    extras.vectors((2 * layers + 1) * (1 + Count::from(shape.has_norm_bias)), shape.hidden);
    let length = encoder.fixed_tokens.map_or(Length::EveryToken, Length::Fixed);
    shape.extra_caches.push(shape.usual_cache(shape.layers, length));
    (shape.extras, shape.encoder, shape.norms_per_layer, shape.ties_embeddings) =
        (extras, Some(encoder), 3, true);
    Ok(())
}

fn t5(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    let (encoder_layers, layers) = (shape.layers, config.size_or("num_decoder_layers", shape.layers)?);
    shape.is_mlp_gated = config.text("feed_forward_proj").is_some_and(|kind| kind.starts_with("gated"));
    encoder_alone(shape, config)?;
    if let Some(encoder) = shape.encoder.filter(|_| shape.head != Head::EncoderAlone) {
        (shape.layers, shape.mlp_layers) = (layers, layers);
        shape.attend_in(layers);
        feed_decoder(shape, config, encoder_layers, encoder)?;
    }
    let stacks = 1 + Count::from(shape.head != Head::EncoderAlone);
    shape.extras.matrices(stacks, config.size("relative_attention_num_buckets")?, shape.heads);
    Ok(())
}

fn whisper(shape: &mut Shape, config: &Config) -> Result<(), Problem> {
    const KERNEL: Count = 3;
    original_transformer(shape, config)?;
    let (layers, frames, hidden) =
        (config.size("encoder_layers")?, config.size("max_source_positions")?, shape.hidden);
    let (heads, mlp_width) = (config.size("encoder_attention_heads")?, config.size("encoder_ffn_dim")?);
    // Queries and values have a bias, and keys have none.
    shape.has_qkv_bias = false;
    feed_decoder(shape, config, layers, Encoder { heads, mlp_width, fixed_tokens: Some(frames) })?;
    shape.extras.vectors(2 * (layers + 2 * shape.layers), hidden);
    shape.extras.linears(1, hidden, KERNEL * config.size("num_mel_bins")?, true);
    shape.extras.linears(1, hidden, KERNEL * hidden, true);
    shape.extras.matrices(1, frames, hidden);
    Ok(())
}
