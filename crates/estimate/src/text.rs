//! Reads a small text file as editors and shells save it: UTF-8, or UTF-16 with a BOM.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::Problem;

/// The index of a model with 100,000 tensors takes 10 MiB.
const LIMIT_MIB: u64 = 64;

pub fn read(path: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    File::open(path)?.take((LIMIT_MIB << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LIMIT_MIB << 20 {
        return Err(Problem::TooLarge { what: "a text file", limit_mib: LIMIT_MIB });
    }
    let text = std::io::read_to_string(vramtrace_text::decoding::utf8(&*bytes))?;
    if text.contains('\0') { Err(Problem::NotText) } else { Ok(text) }
}

pub(crate) fn json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Problem> {
    serde_json::from_str(&without_non_finite_numbers(text)).map_err(|error| Problem::Syntax {
        language: "JSON",
        cause: vramtrace_text::words::excerpt(&error.to_string()),
    })
}

/// Python writes `Infinity` and `NaN` into configs, and JSON has neither.
fn without_non_finite_numbers(text: &str) -> String {
    let (mut plain, mut rest, mut in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(character) = rest.chars().next() {
        let number = || ["-Infinity", "Infinity", "NaN"].into_iter().find_map(|word| rest.strip_prefix(word));
        if !in_string && let Some(after) = number() {
            plain += "null";
            rest = after;
            continue;
        }
        let escaped = rest[character.len_utf8()..].chars().next().filter(|_| character == '\\');
        let (taken, after) = rest.split_at(character.len_utf8() + escaped.map_or(0, char::len_utf8));
        in_string ^= character == '"';
        plain += taken;
        rest = after;
    }
    plain
}
