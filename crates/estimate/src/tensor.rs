//! Lists of tensors, by their sizes and what they are for.

use crate::Count;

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
    /// Loaded with the weights, and not trained, so that it is no parameter.
    Buffer,
    /// Norms, biases, routers and towers.
    Other,
}

/// How tensor parallelism divides a tensor.
#[derive(Clone, Copy, Debug)]
pub enum Split {
    Whole,
    Evenly,
    /// A KV head is never split, so with more GPUs than heads each has a copy of one.
    ByKvHeads(Count),
}

impl Split {
    /// What one of `gpus` has of `whole`.
    pub fn share(self, whole: Count, gpus: Count) -> Count {
        match self {
            Self::Whole => whole,
            Self::Evenly => whole.div_ceil(gpus),
            Self::ByKvHeads(heads) => whole / heads * heads.div_ceil(gpus),
        }
    }
}

impl Tensor {
    pub fn values(&self) -> Count {
        self.count * self.rows * self.columns
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tensors(pub Vec<Tensor>);

impl Tensors {
    pub fn add(&mut self, role: Role, split: Split, count: Count, rows: Count, columns: Count) {
        let tensor = Tensor { role, split, count, rows, columns };
        self.0.extend((tensor.values() > 0).then_some(tensor));
    }

    pub fn projections(&mut self, module: &'static str, count: Count, outputs: Count, inputs: Count) {
        self.add(Role::Projection(module), Split::Evenly, count, outputs, inputs);
    }

    pub fn matrices(&mut self, count: Count, rows: Count, columns: Count) {
        self.add(Role::Other, Split::Whole, count, rows, columns);
    }

    pub fn vectors(&mut self, count: Count, length: Count) {
        self.matrices(count, length, 1);
    }

    /// Layers that are neither quantised nor split.
    pub fn linears(&mut self, count: Count, outputs: Count, inputs: Count, has_bias: bool) {
        self.matrices(count, outputs, inputs);
        self.vectors(count * Count::from(has_bias), outputs);
    }
}
