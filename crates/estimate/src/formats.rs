//! The ways in which numbers are stored, one by one or in blocks.

use std::fmt;
use std::str::FromStr;

use crate::Count;

/// The name, the values in a block, its bytes, and the code in a GGUF file.
const FORMATS: [(&str, u16, u16, Option<u32>); 36] = [
    ("f32", 1, 4, Some(0)),
    ("f16", 1, 2, Some(1)),
    ("bf16", 1, 2, Some(30)),
    ("f64", 1, 8, Some(28)),
    ("fp8", 1, 1, None),
    ("int8", 1, 1, Some(24)),
    ("i16", 1, 2, Some(25)),
    ("i32", 1, 4, Some(26)),
    ("i64", 1, 8, Some(27)),
    ("q4_0", 32, 18, Some(2)),
    ("q4_1", 32, 20, Some(3)),
    ("q5_0", 32, 22, Some(6)),
    ("q5_1", 32, 24, Some(7)),
    ("q8_0", 32, 34, Some(8)),
    ("q8_1", 32, 36, Some(9)),
    ("q2_k", 256, 84, Some(10)),
    ("q3_k", 256, 110, Some(11)),
    ("q4_k", 256, 144, Some(12)),
    ("q5_k", 256, 176, Some(13)),
    ("q6_k", 256, 210, Some(14)),
    ("q8_k", 256, 292, Some(15)),
    ("iq2_xxs", 256, 66, Some(16)),
    ("iq2_xs", 256, 74, Some(17)),
    ("iq3_xxs", 256, 98, Some(18)),
    ("iq1_s", 256, 50, Some(19)),
    ("iq4_nl", 32, 18, Some(20)),
    ("iq3_s", 256, 110, Some(21)),
    ("iq2_s", 256, 82, Some(22)),
    ("iq4_xs", 256, 136, Some(23)),
    ("iq1_m", 256, 56, Some(29)),
    ("tq1_0", 256, 54, Some(34)),
    ("tq2_0", 256, 66, Some(35)),
    ("mxfp4", 32, 17, Some(39)),
    ("nvfp4", 64, 36, Some(40)),
    ("q1_0", 128, 18, Some(41)),
    ("q2_0", 64, 18, Some(42)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Format(usize);

impl Format {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub(crate) const FP8: Self = Self(4);
    pub(crate) const Q6_K: Self = Self(19);

    pub(crate) fn from_gguf_code(code: u32) -> Option<Self> {
        FORMATS.iter().position(|(.., own)| *own == Some(code)).map(Self)
    }

    /// For `--dtype`: a type that an engine computes in.
    pub fn float(text: &str) -> Result<Self, String> {
        let format = text.parse().ok().filter(|format: &Self| format.is_float());
        format.ok_or_else(|| "expected f32, f16 or bf16. For smaller weights, use --quant".to_owned())
    }

    pub(crate) fn is_float(self) -> bool {
        ["f32", "f16", "bf16", "f64"].contains(&FORMATS[self.0].0)
    }

    pub(crate) fn values_per_block(self) -> Count {
        FORMATS[self.0].1.into()
    }

    pub(crate) fn bytes(self, values: Count) -> Count {
        values.div_ceil(self.values_per_block()) * Count::from(FORMATS[self.0].2)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let name = match text.trim_start_matches("torch.") {
            "float32" | "fp32" | "float" => "f32",
            "float16" | "fp16" | "half" => "f16",
            "bfloat16" => "bf16",
            "float64" | "fp64" => "f64",
            "i8" => "int8",
            name if ["f8", "fp8", "float8"].contains(&name.split(['_', 'e']).next().unwrap_or(name)) => "fp8",
            name => name,
        };
        let found = FORMATS.iter().position(|(own, ..)| *own == name);
        found
            .map(Self)
            .ok_or_else(|| "expected f32, f16, bf16, fp8, int8, or a GGUF type such as q8_0".to_owned())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(FORMATS[self.0].0)
    }
}
