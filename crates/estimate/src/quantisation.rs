//! What quantised weights take, by formula. Only the files' own headers are exact.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::config::Config;
use crate::tensor::{Role, Tensor};
use crate::{Count, Format, Problem};
use vramtrace_text::words::excerpt;

const USUAL_GROUP: Count = 128;
const F16_BITS: Count = 16;
const F32_BITS: Count = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Quantisation {
    name: String,
    scheme: Scheme,
    /// The modules that keep their type.
    exempt: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scheme {
    /// Every matrix, as llama.cpp does it. A mix has the head, and half of the value and down
    /// projections, in q6_k.
    Blocks { format: Format, is_mix: bool },
    /// The projections only, with a scale for each group of values, or else for each row.
    Scaled { bits: Count, group: Option<Count>, scale_bits: Count },
}

impl Scheme {
    /// With a zero point beside each scale, as GPTQ and AWQ have.
    fn integers(bits: Count, group: Option<Count>) -> Self {
        Self::Scaled { bits, group, scale_bits: F16_BITS + bits }
    }

    fn bytes_with_row_scales() -> Self {
        Self::Scaled { bits: 8, group: None, scale_bits: F32_BITS }
    }

    fn bitsandbytes(scale_bits: Count) -> Self {
        Self::Scaled { bits: 4, group: Some(64), scale_bits }
    }
}

impl Quantisation {
    pub(crate) fn of(outer: &Config) -> Result<Option<Self>, Problem> {
        let Some(config) = section_of(outer) else {
            let is_sign = |(key, value): &(&str, &Value)| {
                (key.contains("quant") || key.starts_with("load_in_")) && !value.is_null() && **value != false
            };
            return match outer.entries().find(is_sign) {
                Some((key, _)) => Err(Problem::UnknownQuantisation(excerpt(key))),
                None => Ok(None),
            };
        };
        let method = method_of(&config)
            .ok_or_else(|| Problem::UnknownQuantisation("quantization_config".to_owned()))?;
        let unknown = || Problem::UnknownQuantisation(excerpt(method));
        let bits = |config: &Config, key| match config.size(key)? {
            bits @ ..=16 => Ok(bits),
            bits => Err(config.bad(key, bits, "at most 16")),
        };
        let scheme = match &*method.to_lowercase() {
            "gptq" | "awq" => {
                let config =
                    config.clone().completed(&[("bits", "w_bit"), ("group_size", "q_group_size")], &[]);
                Scheme::integers(bits(&config, "bits")?, group(&config, "weight_block_size")?)
            }
            "w4a16_awq" | "w4a8_awq" => {
                Scheme::Scaled { bits: 4, group: Some(USUAL_GROUP), scale_bits: F32_BITS }
            }
            "nvfp4" => Scheme::Scaled { bits: 4, group: Some(16), scale_bits: 8 },
            "mxfp4" => Scheme::Scaled { bits: 4, group: Some(32), scale_bits: 8 },
            "fp8" | "fbgemm_fp8" | "fp8_per_channel_per_token" => {
                Scheme::Scaled { bits: 8, group: group(&config, "weight_block_size")?, scale_bits: F32_BITS }
            }
            "bitsandbytes" if config.flag("load_in_8bit")? == Some(true) => Scheme::bytes_with_row_scales(),
            "bitsandbytes" if config.flag("bnb_4bit_use_double_quant")? == Some(true) => {
                Scheme::bitsandbytes(8)
            }
            "bitsandbytes" => Scheme::bitsandbytes(F32_BITS),
            "compressed-tensors" => {
                let groups: Vec<_> =
                    config.section("config_groups").iter().flat_map(Config::sections).collect();
                let [only] = &*groups else { return Err(unknown()) };
                // Some modules alone, by a pattern.
                if only.list("targets")?.iter().any(|target| target != "Linear") {
                    return Err(unknown());
                }
                let weights = only.section("weights").ok_or_else(|| only.missing("weights"))?;
                let group = group(&weights, "block_structure")?;
                let bits = bits(&weights, "num_bits")?;
                let is_fp4 = bits == 4 && weights.text("type") == Some("float");
                Scheme::Scaled { bits, group, scale_bits: if is_fp4 { 8 } else { F16_BITS } }
            }
            _ => return Err(unknown()),
        };
        let mut exempt = Vec::new();
        for key in
            ["modules_to_not_convert", "llm_int8_skip_modules", "ignore", "ignored_layers", "exclude_modules"]
        {
            exempt.extend(config.list(key)?.iter().filter_map(|name| Some(name.as_str()?.to_owned())));
        }
        Ok(Some(Self { name: method.to_lowercase(), scheme, exempt }))
    }

    /// The type of the KV cache, if the quantiser chose one.
    pub(crate) fn of_kv_cache(outer: &Config) -> Option<Format> {
        let config = section_of(outer)?;
        let is_named = ["kv_cache_quant_algo", "kv_cache_scheme"]
            .iter()
            .filter_map(|key| config.text(key))
            .any(|name| name.eq_ignore_ascii_case("fp8"));
        let has_8_bits = config
            .section("kv_cache_scheme")
            .is_some_and(|scheme| scheme.get("num_bits").is_some_and(|bits| bits == 8));
        (is_named || has_8_bits).then_some(Format::FP8)
    }

    pub(crate) fn bytes(&self, tensor: &Tensor, dtype: Format) -> Count {
        let values = tensor.values();
        match (self.scheme, tensor.role) {
            (Scheme::Blocks { .. }, Role::Other | Role::Buffer) => Format::F32.bytes(values),
            (Scheme::Blocks { format, is_mix }, role) => {
                let finer = match role {
                    Role::Head { .. } if is_mix => values,
                    Role::Projection("v_proj" | "down_proj") if is_mix => values / 2,
                    _ => 0,
                };
                format.bytes(values - finer) + Format::Q6_K.bytes(finer)
            }
            (Scheme::Scaled { bits, group, scale_bits }, Role::Projection(module)) => {
                let kept = self.exempted(module).min(tensor.count) * tensor.rows * tensor.columns;
                let scales = (values - kept).div_ceil(group.unwrap_or(tensor.columns));
                ((values - kept) * bits + scales * scale_bits).div_ceil(8) + dtype.bytes(kept)
            }
            (Scheme::Scaled { .. }, _) => dtype.bytes(values),
        }
    }

    /// How many such modules keep their type. A name with a number in it is for one layer alone.
    fn exempted(&self, module: &str) -> Count {
        let parents: &[&str] = match module {
            "gate_proj" | "up_proj" | "down_proj" => &["mlp", "feed_forward"],
            "in_proj" | "out_proj" => &["linear_attn"],
            _ => &["self_attn"],
        };
        let names = self
            .exempt
            .iter()
            .filter(|name| !["vis", "shared_expert"].iter().any(|other| name.contains(other)));
        names
            .map(|name| name.trim_end_matches(['.', '*', '$']))
            .filter(|name| {
                let is_a_layer = name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("layers.");
                is_a_layer || name.ends_with(module) || parents.iter().any(|parent| name.ends_with(parent))
            })
            .map(|name| if name.contains(|c: char| c.is_ascii_digit()) { 1 } else { Count::MAX })
            .fold(0, Count::saturating_add)
    }
}

fn section_of(outer: &Config) -> Option<Config> {
    let mut configs = [Some(outer.clone()), outer.section("text_config")].into_iter().flatten();
    configs.find_map(|config| {
        ["quantization_config", "compression_config"].iter().find_map(|key| config.section(key))
    })
}

/// NVIDIA's quantiser names an algorithm. Others leave the method to be told from their keys.
fn method_of(config: &Config) -> Option<&str> {
    let telling = [
        ("config_groups", "compressed-tensors"),
        ("load_in_4bit", "bitsandbytes"),
        ("load_in_8bit", "bitsandbytes"),
        ("w_bit", "awq"),
        ("desc_act", "gptq"),
    ];
    let told = || telling.into_iter().find(|(key, _)| config.get(key).is_some()).map(|(_, method)| method);
    config.text("quant_algo").or(config.text("quant_method")).or_else(told)
}

/// How many values share a scale: a group, or the block that `block_key` gives the sides of.
fn group(config: &Config, block_key: &str) -> Result<Option<Count>, Problem> {
    let sides =
        config.list(block_key)?.iter().take(2).filter_map(|side| side.as_u64().filter(|side| *side > 0));
    match sides.map(Count::from).reduce(|area, side| area * side) {
        None if config.get("group_size").is_some_and(|size| *size != -1) => {
            config.optional_size("group_size")
        }
        area => Ok(area),
    }
}

impl FromStr for Quantisation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace('-', "_");
        let blocks = |name: &str, is_mix| {
            let format = name.parse().ok().filter(|format: &Format| format.values_per_block() > 1)?;
            Some(Scheme::Blocks { format, is_mix })
        };
        let scheme = match &*name {
            "gptq" | "awq" | "int4" => Some(Scheme::integers(4, Some(USUAL_GROUP))),
            "int8" | "fp8" => Some(Scheme::bytes_with_row_scales()),
            "nf4" | "fp4" => Some(Scheme::bitsandbytes(F32_BITS)),
            "q4_k_m" | "q5_k_m" => blocks(name.trim_end_matches("_m"), true),
            name => blocks(name, false),
        };
        let expected =
            "expected gptq, awq, int4, int8, fp8, nf4, q4_k_m, q5_k_m, or a GGUF type such as q8_0 or q6_k";
        Ok(Self { scheme: scheme.ok_or(expected)?, name, exempt: Vec::new() })
    }
}

impl fmt::Display for Quantisation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme {
            Scheme::Blocks { .. } => write!(formatter, "{}, with norms in f32", self.name),
            Scheme::Scaled { bits, group, .. } => {
                let group = group.map_or("row".to_owned(), |values| format!("{values} values"));
                write!(
                    formatter,
                    "{}: projections in {bits} bits, with a scale for each {group}",
                    self.name
                )?;
                let picks_layers = |name: &&String| name.contains("layers") && name.contains(['(', '[']);
                self.exempt.iter().find(picks_layers).map_or(Ok(()), |pattern| {
                    write!(formatter, ", though {:?} may keep more of them as they were", excerpt(pattern))
                })
            }
        }
    }
}
