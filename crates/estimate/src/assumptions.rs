//! The choices that an estimate rests on, and the sentences that state them.

use vramtrace_text::words::{bytes, count, counted};

use crate::activations::{Stage, has_all_logits};
use crate::shape::{Encoder, Head, Shape};
use crate::stored::Stored;
use crate::{Attention, Format, Model, Quantisation, Workload, card};

/// A workload with nothing left open.
pub struct Settled<'a> {
    pub model: &'a Model,
    pub workload: &'a Workload,
    pub tokens: u64,
    pub dtype: Format,
    /// Why it is that one, as the end of a sentence.
    pub dtype_origin: &'static str,
    pub kv_dtype: Format,
    pub quantisation: Option<Quantisation>,
}

impl Settled<'_> {
    /// The files, unless the weights are worked out by formula.
    pub fn stored(&self) -> Option<&Stored> {
        self.model.stored.as_ref().filter(|_| self.quantisation.is_none())
    }

    /// The type that stored weights are converted to as they are loaded.
    pub fn conversion(&self) -> Option<Format> {
        self.workload
            .dtype
            .filter(|_| self.stored().is_some_and(|stored| !stored.is_gguf && !stored.is_quantised()))
    }

    pub fn assumptions(&self, stage: Option<Stage>) -> Vec<String> {
        let workload = self.workload;
        let mut all = vec![self.weights()];
        if let Some((shape, stage)) = self.model.shape.as_ref().zip(stage) {
            all.extend([self.length(shape), self.kv(shape), self.activations(shape, stage)]);
        }
        all.extend((workload.gpus > 1).then(|| {
            format!(
                "The figures are for each of {} GPUs, by tensor parallelism. NCCL's buffers are left out.",
                workload.gpus
            )
        }));
        all.push(match workload.context {
            Some(size) => format!("The context and libraries take {}, as given.", bytes(size)),
            None => format!(
                "The context and libraries take from {} to {}, depending on the card (--context-overhead).",
                bytes(*card::CONTEXT.start()),
                bytes(*card::CONTEXT.end())
            ),
        });
        all
    }

    fn weights(&self) -> String {
        let Self { dtype, dtype_origin, .. } = self;
        let shape = self.model.shape.as_ref();
        let Some(stored) = self.stored() else {
            let kind = match &self.quantisation {
                Some(quantisation) => {
                    format!("{quantisation} (--quant). The weight files would give the exact size")
                }
                None => format!("{dtype}{dtype_origin} (--dtype, --quant)"),
            };
            let remark =
                |applies: fn(&Shape) -> bool, text| if shape.is_some_and(applies) { text } else { "" };
            return [
                &format!("Weights in {kind}."),
                remark(|shape| shape.experts.is_some(), " Every expert is on the GPU."),
                remark(
                    |shape| shape.ties_embeddings && shape.head == Head::Language,
                    " The embedding is also the output head.",
                ),
                remark(
                    |shape| !shape.towers.0.is_empty(),
                    " The vision tower is loaded, and no image is run.",
                ),
                remark(
                    |shape| shape.draft_layers > 0,
                    " The layers that predict further tokens are not loaded.",
                ),
                remark(
                    |shape| shape.has_unknown_tower,
                    " Its vision or audio tower, or another part around the decoder, is left out: the weight files would give it.",
                ),
            ]
            .concat();
        };
        let kind = self.conversion().map_or("as stored".to_owned(), |dtype| format!("converted to {dtype}"));
        let files = counted(stored.files as u64, "file");
        format!("Weights from the headers of {files} ({}), {kind}, and all on the GPU.", stored.kinds())
    }

    fn length(&self, shape: &Shape) -> String {
        let which = match shape.encoder {
            None => ", prompt and answer together",
            Some(_) if shape.cached_layers == 0 => "",
            Some(Encoder { fixed_tokens: Some(_), .. }) => " of output, from a whole window of input",
            Some(_) => " of input, and as many of output",
        };
        let beyond = self.model.max_positions().filter(|positions| *positions < self.tokens);
        format!(
            "{} of {}{which} (--batch, --tokens).{}",
            counted(self.workload.batch, "sequence"),
            counted(self.tokens, "token"),
            beyond.map_or(String::new(), |positions| format!(
                " That is beyond the model's {} positions.",
                count(positions)
            ))
        )
    }

    fn kv(&self, shape: &Shape) -> String {
        if shape.encoder.is_some() && shape.cached_layers == 0 {
            return "An encoder has no KV cache.".to_owned();
        }
        let state = match shape.state.layers {
            0 => String::new(),
            layers => format!(
                " It includes the state of {layers} linear or recurrent layers, mostly in f32, which does not grow."
            ),
        };
        let layout = match shape.latent {
            Some(_) if self.workload.expands_latents => "the latents expanded for every head".to_owned(),
            Some(_) => "the compressed latents (--expand-mla)".to_owned(),
            None => counted(shape.kv_heads_on_each(self.workload.gpus.into()) as u64, "KV head"),
        };
        let window = shape.window.map_or(String::new(), |window| match self.workload.keeps_all_kv {
            true => " The sliding layers keep every token.".to_owned(),
            false => format!(
                " {} of {} layers keep only their window of {} (--keep-all-kv).",
                window.layers,
                shape.layers,
                counted(window.tokens as u64, "token")
            ),
        });
        format!(
            "The KV cache is in {} (--kv-dtype), with {layout}.{window}{state} It is what the tokens need: a paged cache \
             takes its whole budget.",
            self.kv_dtype
        )
    }

    fn activations(&self, shape: &Shape, stage: Stage) -> String {
        let attention = match self.workload.attention {
            Attention::Eager if shape.encoder.is_some() => "eager attention, as in candle's BERT",
            Attention::Eager => "eager attention in f32, as in candle's Llama",
            Attention::Fused => "fused attention",
        };
        let chunk =
            self.workload.prefill_chunk.filter(|chunk| *chunk < self.tokens && shape.encoder.is_none());
        let passes = chunk.map_or("one pass".to_owned(), |chunk| format!("chunks of {}", count(chunk)));
        let logits = match shape.head {
            Head::None | Head::EncoderAlone => "no token",
            _ if has_all_logits(shape, self.workload) => "every token",
            _ => "the last token",
        };
        let stage = match stage {
            Stage::Attention => "attention",
            Stage::Mlp => "the MLP",
            Stage::Logits => "the logits",
        };
        format!(
            "Activations are in {}, for all tokens in {passes} (--prefill-chunk), with {attention} (--attention) and \
             logits for {logits} (--all-logits). They peak in {stage}.",
            self.dtype
        )
    }
}
