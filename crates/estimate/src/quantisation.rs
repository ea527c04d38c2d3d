//! What quantised weights take, by formula. Only the files' own headers are exact.

use std::fmt;
use std::str::FromStr;

use crate::config::Config;
use crate::tensors::{Role, Tensor};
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
        let nested = || outer.section("text_config")?.section("quantization_config");
        let Some(config) = outer.section("quantization_config").or_else(nested) else { return Ok(None) };
        let method = config.text("quant_method").ok_or_else(|| config.missing("quant_method"))?;
        let unknown = || Problem::UnknownQuantisation(excerpt(method));
        let bits = |config: &Config, key| match config.size(key)? {
            bits @ ..=16 => Ok(bits),
            bits => Err(config.bad(key, bits, "at most 16")),
        };
        let scheme = match &*method.to_lowercase() {
            "gptq" | "awq" => Scheme::integers(bits(&config, "bits")?, group(&config, "weight_block_size")?),
            "fp8" => {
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
                let weights = only.section("weights").ok_or_else(|| only.missing("weights"))?;
                let group = group(&weights, "block_structure")?;
                Scheme::Scaled { bits: bits(&weights, "num_bits")?, group, scale_bits: F16_BITS }
            }
            _ => return Err(unknown()),
        };
        let mut exempt = Vec::new();
        for key in ["modules_to_not_convert", "llm_int8_skip_modules", "ignore"] {
            exempt.extend(config.list(key)?.iter().filter_map(|name| Some(name.as_str()?.to_owned())));
        }
        Ok(Some(Self { name: method.to_lowercase(), scheme, exempt }))
    }

    pub(crate) fn bytes(&self, tensor: &Tensor, dtype: Format) -> Count {
        let values = tensor.values();
        match (self.scheme, tensor.role) {
            (Scheme::Blocks { .. }, Role::Other) => Format::F32.bytes(values),
            (Scheme::Blocks { format, is_mix }, role) => {
                let finer = match role {
                    Role::Head { .. } if is_mix => values,
                    Role::Projection("v_proj" | "down_proj") if is_mix => values / 2,
                    _ => 0,
                };
                format.bytes(values - finer) + Format::Q6_K.bytes(finer)
            }
            (Scheme::Scaled { bits, group, scale_bits }, Role::Projection(module))
                if !self.exempts(module) =>
            {
                (values * bits + values.div_ceil(group.unwrap_or(tensor.columns)) * scale_bits).div_ceil(8)
            }
            (Scheme::Scaled { .. }, _) => dtype.bytes(values),
        }
    }

    /// A name with a layer's number in it is for that layer alone, and is passed over.
    fn exempts(&self, module: &str) -> bool {
        let parent =
            if ["gate_proj", "up_proj", "down_proj"].contains(&module) { "mlp" } else { "self_attn" };
        let general = self.exempt.iter().filter(|name| !name.contains(|c: char| c.is_ascii_digit()));
        general
            .map(|name| name.trim_end_matches(['.', '*', '$']))
            .any(|name| name.ends_with(module) || name.ends_with(parent))
    }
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
                write!(formatter, "{}: projections in {bits} bits, with a scale for each {group}", self.name)
            }
        }
    }
}
