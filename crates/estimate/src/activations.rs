//! What a prefill holds on one GPU beside the weights and the KV cache.
//!
//! Each term is a tensor that candle's Llama or BERT has alive at that point, counted from its source.
//! There, a value that has been shadowed lives until its function returns.

use crate::shape::{Encoder, Head, Shape};
use crate::{Attention, Count, Format, Workload};

const TOKEN_ID_BYTES: Count = 4;

/// The point of a forward pass at which most is alive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Attention,
    Mlp,
    Logits,
}

pub struct Prefill<'a> {
    shape: &'a Shape,
    workload: &'a Workload,
    dtype: Format,
    /// Of one sequence: all of them, and those in one pass.
    tokens: Count,
    chunk: Count,
    /// The tokens in one pass, over the batch.
    rows: Count,
}

impl<'a> Prefill<'a> {
    pub fn new(shape: &'a Shape, workload: &'a Workload, tokens: Count, dtype: Format) -> Self {
        let chunk = match shape.encoder {
            Some(encoder) => encoder.fixed_tokens.unwrap_or(tokens),
            None => workload.prefill_chunk.map_or(tokens, |chunk| tokens.min(chunk.into())),
        };
        Self { shape, workload, dtype, tokens, chunk, rows: Count::from(workload.batch) * chunk }
    }

    pub fn peak(&self) -> (Stage, Count) {
        let (attention, mlp, masks) = match self.shape.encoder {
            Some(encoder) => (self.encoder_attention(encoder), self.encoder_mlp(encoder), 0),
            None => (self.attention(), self.mlp(), self.masks()),
        };
        let stages = [(Stage::Mlp, mlp), (Stage::Logits, self.logits())];
        let higher =
            |best: (Stage, Count), other: (Stage, Count)| if other.1 > best.1 { other } else { best };
        let (stage, bytes) = stages.into_iter().fold((Stage::Attention, attention), higher);
        (stage, bytes + masks)
    }

    fn encoder_attention(&self, encoder: Encoder) -> Count {
        let heads = encoder.heads.div_ceil(self.workload.gpus.into());
        // The embeddings and the layer's input. Queries, keys and values as projected and transposed.
        let around = 2 * self.residual() + 6 * self.rows * heads * self.shape.head_size;
        self.dtype.bytes(match self.workload.attention {
            Attention::Fused => around + self.residual(),
            // The scores as scaled and as masked, and three steps of the softmax with its maxima and sums.
            Attention::Eager => around + self.rows * heads * (5 * self.chunk + 2),
        })
    }

    fn encoder_mlp(&self, encoder: Encoder) -> Count {
        let copies = if self.shape.is_mlp_gated { 4 } else { 2 };
        self.dtype.bytes(
            3 * self.residual() + copies * self.rows * encoder.mlp_width.div_ceil(self.workload.gpus.into()),
        )
    }

    /// The rotary tables of sines and cosines, and the prompt.
    pub fn buffers(&self) -> Count {
        let shape = self.shape;
        let rotated = shape.latent.map_or(shape.head_size, |latent| latent.rotary_size);
        let positions = if shape.learns_positions { 0 } else { shape.max_positions.unwrap_or(self.tokens) };
        self.dtype.bytes(positions * rotated) + self.rows * TOKEN_ID_BYTES
    }

    fn attention(&self) -> Count {
        let (shape, gpus) = (self.shape, Count::from(self.workload.gpus));
        let (heads, kv_heads) = (shape.heads / gpus, shape.kv_heads_on_each(gpus));
        let (queries, output) = (self.rows * heads * shape.head_size, self.rows * heads * shape.value_size());
        let new_keys = self.rows * kv_heads * shape.head_size;
        // The layer's input and its norm. Queries as projected, transposed and rotated. Keys as
        // projected and transposed, since the rotated ones are the cache.
        let mut in_dtype = 2 * self.residual() + 3 * queries + 2 * new_keys + output;
        // After the first chunk the cache is a copy, so the new values are there twice.
        in_dtype += if self.chunk < self.tokens { self.rows * kv_heads * shape.value_size() } else { 0 };

        let seen = self.visible_tokens();
        let per_head = Count::from(self.workload.batch) * seen * (shape.head_size + shape.value_size());
        let is_eager = self.workload.attention == Attention::Eager;
        let is_compressed = shape.latent.is_some() && !self.workload.expands_latents;
        // Keys and values, repeated or expanded for every head.
        in_dtype += if is_compressed || (is_eager && heads > kv_heads) { heads * per_head } else { 0 };
        let in_f32 = match self.workload.attention {
            // One sum for each row of the scores.
            Attention::Fused => self.rows * heads,
            // The scores as scaled, as masked and after the softmax, and copies of all that goes in and out.
            Attention::Eager => {
                let copies = if self.dtype == Format::F32 { 0 } else { queries + heads * per_head + output };
                3 * self.rows * heads * seen + copies
            }
        };
        self.dtype.bytes(in_dtype) + Format::F32.bytes(in_f32)
    }

    fn mlp(&self) -> Count {
        let (shape, gpus) = (self.shape, Count::from(self.workload.gpus));
        // The gate, its activation, the up projection and their product. Or a projection and its activation.
        let copies = if shape.is_mlp_gated { 4 } else { 2 };
        let inner = |width: Count| copies * self.rows * width.div_ceil(gpus);
        let routed = shape.experts.map_or(0, |experts| {
            let gathered = experts.per_token * self.residual() + self.rows * experts.count;
            inner(experts.per_token * experts.width + experts.shared_width) + gathered
        });
        // The layer's input, its sum with attention's output, and the norm of each.
        self.dtype.bytes(4 * self.residual() + inner(shape.mlp_width).max(routed))
    }

    /// They are gathered on every GPU, and converted to f32.
    fn logits(&self) -> Count {
        let rows =
            if has_all_logits(self.shape, self.workload) { self.rows } else { self.workload.batch.into() };
        let logits = rows
            * match self.shape.head {
                Head::Language => self.shape.vocabulary,
                Head::Labels { count, .. } => count,
                Head::None | Head::EncoderAlone => 0,
            };
        let converted = if self.dtype == Format::F32 { 0 } else { logits };
        self.dtype.bytes(2 * self.residual() + logits) + Format::F32.bytes(converted)
    }

    /// A byte for each pair of a query and a key. Every chunk's mask is kept.
    fn masks(&self) -> Count {
        if self.workload.attention == Attention::Eager {
            self.tokens * (self.tokens + self.chunk) / 2
        } else {
            0
        }
    }

    fn residual(&self) -> Count {
        self.rows * self.shape.hidden
    }

    /// The keys that the last chunk attends to, in the layer that keeps most.
    fn visible_tokens(&self) -> Count {
        let window = self
            .shape
            .window
            .filter(|window| window.layers == self.shape.layers && !self.workload.keeps_all_kv);
        window.map_or(self.tokens, |window| self.tokens.min(window.tokens + self.chunk))
    }
}

/// Whether the head is run on every token, and not only on one of each sequence.
pub fn has_all_logits(shape: &Shape, workload: &Workload) -> bool {
    match (shape.head, shape.encoder) {
        (Head::Labels { is_per_token, .. }, _) => is_per_token,
        // A decoder after an encoder takes one token at a time.
        (_, Some(_)) => shape.cached_layers == 0,
        (_, None) => workload.keeps_all_logits,
    }
}
