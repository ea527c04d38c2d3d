//! The tensors that a shape implies.

use crate::Count;
use crate::shape::{Head, QkNorms, Shape};
use crate::tensor::{Role, Split, Tensor, Tensors};

pub fn parameters(shape: &Shape) -> Count {
    of(shape).iter().filter(|tensor| tensor.role != Role::Buffer).map(Tensor::values).sum()
}

pub fn of(shape: &Shape) -> Vec<Tensor> {
    let Shape { layers, hidden, vocabulary, .. } = *shape;
    let has_head = shape.head == Head::Language;
    let is_tied = has_head && shape.ties_embeddings;
    let mut list = Tensors([&shape.extras.0[..], &shape.towers.0].concat());
    list.add(Role::Embedding, Split::Evenly, (!is_tied).into(), vocabulary, hidden);
    list.add(Role::Head { is_tied }, Split::Evenly, has_head.into(), vocabulary, hidden);
    if let Head::Labels { count, is_per_token } = shape.head {
        // A decoder scores a sequence without a bias.
        list.linears(1, count, hidden, is_per_token || shape.encoder.is_some());
    }
    list.matrices(shape.learns_positions.into(), shape.max_positions.unwrap_or(0), hidden);
    list.vectors((shape.norms_per_layer * layers + 1) * (1 + Count::from(shape.has_norm_bias)), hidden);
    attention(&mut list, shape);
    mlps(&mut list, shape, shape.dense_layers(), shape.mlp_width, hidden);
    if let Some(experts) = shape.experts {
        let inputs = experts.input_size.unwrap_or(hidden);
        mlps(&mut list, shape, experts.layers * experts.count, experts.width, inputs);
        mlps(&mut list, shape, experts.layers, experts.shared_width, hidden);
        list.matrices(experts.layers, experts.count, hidden);
        let corrections = experts.layers * Count::from(experts.has_score_correction);
        list.add(Role::Buffer, Split::Whole, corrections, experts.count, 1);
        list.vectors(experts.layers * Count::from(experts.has_shared_gate), hidden);
    }
    list.0
}

/// Of the shape's `attention_layers`.
pub fn attention(list: &mut Tensors, shape: &Shape) {
    use Role::Projection;
    let Shape { attention_layers: layers, hidden, heads, head_size, .. } = *shape;
    let (queries, keys) = (heads * head_size, shape.kv_heads * head_size);
    let by_kv_heads = Split::ByKvHeads(shape.kv_heads);
    match shape.latent.and_then(|latent| latent.query_rank) {
        None => list.projections("q_proj", layers, queries, hidden),
        Some(rank) => {
            list.add(Projection("q_a_proj"), Split::Whole, layers, rank, hidden);
            list.projections("q_b_proj", layers, queries, rank);
            list.vectors(layers, rank);
        }
    }
    match shape.latent {
        None => {
            list.add(Projection("k_proj"), by_kv_heads, layers, keys, hidden);
            list.add(Projection("v_proj"), by_kv_heads, layers, keys, hidden);
        }
        Some(latent) => {
            let expanded = heads * (head_size - latent.rotary_size + latent.value_size);
            let compressed = latent.kv_rank + latent.rotary_size;
            list.add(Projection("kv_a_proj_with_mqa"), Split::Whole, layers, compressed, hidden);
            list.projections("kv_b_proj", layers, expanded, latent.kv_rank);
            list.vectors(layers, latent.kv_rank);
        }
    }
    list.projections("o_proj", layers, hidden, heads * shape.value_size());
    if shape.has_qkv_bias {
        list.add(Role::Other, Split::Evenly, layers, queries, 1);
        list.add(Role::Other, by_kv_heads, 2 * layers, keys, 1);
    }
    list.vectors(layers * Count::from(shape.has_output_bias), hidden);
    match shape.qk_norms {
        QkNorms::None => {}
        QkNorms::OfEachHead => list.vectors(2 * layers, head_size),
        QkNorms::OfAllHeads => [queries, keys].into_iter().for_each(|size| list.vectors(layers, size)),
    }
}

pub fn mlps(list: &mut Tensors, shape: &Shape, count: Count, width: Count, inputs: Count) {
    let gates = count * Count::from(shape.is_mlp_gated);
    list.projections("gate_proj", gates, width, inputs);
    list.projections("up_proj", count, width, inputs);
    list.projections("down_proj", count, inputs, width);
    if shape.has_mlp_bias && width > 0 {
        list.add(Role::Other, Split::Evenly, gates + count, width, 1);
        list.vectors(count, inputs);
    }
}
