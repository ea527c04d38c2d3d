//! The tensors that a shape implies.

use crate::Count;
use crate::shape::Shape;

/// `count` tensors of one size.
#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    pub role: Role,
    pub split: Split,
    pub count: Count,
    /// A projection's outputs and inputs.
    pub rows: Count,
    pub columns: Count,
}

/// What decides whether a tensor is quantised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Embedding,
    /// The output head, or an embedding that serves as it.
    Head {
        is_tied: bool,
    },
    /// With its module's usual name.
    Projection(&'static str),
    /// Norms, biases, routers and towers.
    Other,
}

/// How tensor parallelism divides a tensor.
#[derive(Clone, Copy, Debug)]
pub enum Split {
    Whole,
    Evenly,
    ByKvHeads,
}

impl Tensor {
    pub fn values(&self) -> Count {
        self.count * self.rows * self.columns
    }

    /// What one of `gpus` has of `whole`.
    pub fn share(&self, whole: Count, shape: &Shape, gpus: Count) -> Count {
        match self.split {
            Split::Whole => whole,
            Split::Evenly => whole.div_ceil(gpus),
            Split::ByKvHeads => whole / shape.kv_heads * shape.kv_heads_on_each(gpus),
        }
    }
}

pub fn parameters(shape: &Shape) -> Count {
    of(shape).iter().map(Tensor::values).sum()
}

pub fn of(shape: &Shape) -> Vec<Tensor> {
    let Shape { layers, hidden, vocabulary, ties_embeddings: is_tied, .. } = *shape;
    let mut list = List(shape.towers.clone());
    list.add(Role::Embedding, Split::Evenly, (!is_tied).into(), vocabulary, hidden);
    list.add(Role::Head { is_tied }, Split::Evenly, 1, vocabulary, hidden);
    list.add(
        Role::Other,
        Split::Whole,
        shape.learns_positions.into(),
        shape.max_positions.unwrap_or(0),
        hidden,
    );
    list.vectors((shape.norms_per_layer * layers + 1) * (1 + Count::from(shape.has_norm_bias)), hidden);
    list.attention(shape);
    list.mlps(shape, shape.dense_layers(), shape.mlp_width);
    if let Some(experts) = shape.experts {
        list.mlps(shape, experts.layers * experts.count, experts.width);
        list.mlps(shape, experts.layers, experts.shared_width);
        list.add(Role::Other, Split::Whole, experts.layers, experts.count, hidden);
        list.vectors(experts.layers * Count::from(experts.has_router_bias), experts.count);
        list.vectors(experts.layers * Count::from(experts.has_shared_gate), hidden);
    }
    list.0
}

struct List(Vec<Tensor>);

impl List {
    fn add(&mut self, role: Role, split: Split, count: Count, rows: Count, columns: Count) {
        let tensor = Tensor { role, split, count, rows, columns };
        self.0.extend((tensor.values() > 0).then_some(tensor));
    }

    fn vectors(&mut self, count: Count, length: Count) {
        self.add(Role::Other, Split::Whole, count, length, 1);
    }

    fn attention(&mut self, shape: &Shape) {
        use Role::Projection;
        let Shape { layers, hidden, heads, head_size, .. } = *shape;
        let (queries, keys) = (heads * head_size, shape.kv_heads * head_size);
        match shape.latent.and_then(|latent| latent.query_rank) {
            None => self.add(Projection("q_proj"), Split::Evenly, layers, queries, hidden),
            Some(rank) => {
                self.add(Projection("q_a_proj"), Split::Whole, layers, rank, hidden);
                self.add(Projection("q_b_proj"), Split::Evenly, layers, queries, rank);
                self.vectors(layers, rank);
            }
        }
        match shape.latent {
            None => {
                self.add(Projection("k_proj"), Split::ByKvHeads, layers, keys, hidden);
                self.add(Projection("v_proj"), Split::ByKvHeads, layers, keys, hidden);
            }
            Some(latent) => {
                let expanded = heads * (head_size - latent.rotary_size + latent.value_size);
                let compressed = latent.kv_rank + latent.rotary_size;
                self.add(Projection("kv_a_proj_with_mqa"), Split::Whole, layers, compressed, hidden);
                self.add(Projection("kv_b_proj"), Split::Evenly, layers, expanded, latent.kv_rank);
                self.vectors(layers, latent.kv_rank);
            }
        }
        self.add(Projection("o_proj"), Split::Evenly, layers, hidden, heads * shape.value_size());
        if shape.has_qkv_bias {
            self.add(Role::Other, Split::Evenly, layers, queries, 1);
            self.add(Role::Other, Split::ByKvHeads, 2 * layers, keys, 1);
        }
        self.vectors(layers * Count::from(shape.has_output_bias), hidden);
        self.vectors(2 * layers * Count::from(shape.has_qk_norms), head_size);
    }

    fn mlps(&mut self, shape: &Shape, count: Count, width: Count) {
        let gates = count * Count::from(shape.is_mlp_gated);
        self.add(Role::Projection("gate_proj"), Split::Evenly, gates, width, shape.hidden);
        self.add(Role::Projection("up_proj"), Split::Evenly, count, width, shape.hidden);
        self.add(Role::Projection("down_proj"), Split::Evenly, count, shape.hidden, width);
        if shape.has_mlp_bias {
            self.add(Role::Other, Split::Evenly, gates + count, width, 1);
            self.vectors(count, shape.hidden);
        }
    }
}
