//! The flags that say what a model is to do.

use vramtrace_estimate::{Attention, Format, Quantisation, Workload};
use vramtrace_format::Bytes;

use crate::parse;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "For a model's estimate")]
#[group(id = "workload")]
pub struct WorkloadOptions {
    /// Tokens in each sequence, prompt and answer together [default: 4096, or the model's limit]
    #[arg(long, value_name = "N", value_parser = tokens)]
    tokens: Option<u64>,
    /// Sequences at once [default: 1]
    #[arg(long, value_name = "N", value_parser = |text: &str| parse::number(text, Workload::MAX_BATCH))]
    batch: Option<u64>,
    /// f32, f16 or bf16, for weights and activations [default: the model's]
    #[arg(long, value_name = "TYPE", value_parser = Format::float)]
    dtype: Option<Format>,
    /// Those, or fp8, int8, q8_0 or q4_0, for the KV cache [default: as --dtype]
    #[arg(long, value_name = "TYPE")]
    kv_dtype: Option<Format>,
    /// gptq, awq, int8, fp8, nf4, q4_k_m, q8_0 or the like [default: the model's]
    #[arg(long, visible_alias = "quantization", alias = "quantisation", value_name = "SCHEME")]
    quant: Option<Quantisation>,
    /// GPUs to split the model over. The figures are for each [default: 1]
    #[arg(long, visible_alias = "tp", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    tensor_parallel: Option<u16>,
    /// Whether the scores are a tensor, or stay inside a kernel [default: eager]
    #[arg(long, value_enum)]
    attention: Option<AttentionName>,
    /// Tokens of each sequence in one pass [default: all]
    #[arg(long, value_name = "N", value_parser = tokens)]
    prefill_chunk: Option<u64>,
    /// Logits are worked out for every token, and not only the last
    #[arg(long)]
    all_logits: bool,
    /// Sliding-window layers keep every token
    #[arg(long)]
    keep_all_kv: bool,
    /// Latent attention caches every head's keys and values
    #[arg(long)]
    expand_mla: bool,
    /// What the CUDA context and libraries take, if you have measured it
    #[arg(long = "context-overhead", value_name = "SIZE", value_parser = parse::size)]
    context: Option<Bytes>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum AttentionName {
    Eager,
    #[value(aliases = ["flash", "sdpa"])]
    Fused,
}

impl WorkloadOptions {
    pub fn workload(&self) -> Workload {
        let usual = Workload::default();
        Workload {
            tokens: self.tokens,
            batch: self.batch.unwrap_or(usual.batch),
            dtype: self.dtype,
            kv_dtype: self.kv_dtype,
            quantisation: self.quant.clone(),
            gpus: self.tensor_parallel.unwrap_or(usual.gpus),
            attention: self.attention.map_or(usual.attention, |name| match name {
                AttentionName::Eager => Attention::Eager,
                AttentionName::Fused => Attention::Fused,
            }),
            prefill_chunk: self.prefill_chunk,
            keeps_all_logits: self.all_logits,
            keeps_all_kv: self.keep_all_kv,
            expands_latents: self.expand_mla,
            context: self.context,
        }
    }
}

fn tokens(text: &str) -> Result<u64, String> {
    parse::number(text, Workload::MAX_TOKENS)
}
