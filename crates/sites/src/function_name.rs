//! Takes demangled Rust and C++ function names apart.

/// The function's own name: `matmul` for `candle_core::Tensor::matmul::{{closure}}`.
pub fn last_segment(function: &str) -> String {
    let mut depth = 0usize;
    let outside_brackets = function
        .replace("->", "")
        .chars()
        .filter(|character| {
            let before = depth;
            match character {
                '<' | '(' | '[' => depth += 1,
                '>' | ')' | ']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            before == 0 && depth == 0
        })
        .collect::<String>();
    let named =
        outside_brackets.rsplit("::").find(|segment| !segment.is_empty() && !segment.starts_with('{'));
    named.map_or(function, |segment| segment.split(' ').next().unwrap_or(segment)).to_owned()
}

/// The crate or outermost namespace: `candle_nn` for `<candle_nn::Linear as Module>::forward`.
pub fn first_segment(function: &str) -> Option<&str> {
    let (first, _) = function.split_once("::")?;
    // For an implementation on a plain type, as in `<F as core::ops::Fn>`, the trait's crate.
    first.rsplit(['<', '&', '*', '(', '[', ' ']).next().filter(|segment| !segment.is_empty())
}

/// `Vec<Tensor>` for `core::ptr::drop_in_place<alloc::vec::Vec<candle_core::Tensor>>`.
pub fn dropped_type(function: &str) -> Option<String> {
    let (_, rest) = function.split_once("drop_in_place")?;
    let full = rest.trim_start_matches("::").strip_prefix('<')?.strip_suffix('>')?;
    let is_in_path = |character: char| character.is_alphanumeric() || "_:".contains(character);
    let pieces = full.split_inclusive(|character| !is_in_path(character));
    let short: String = pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect();
    Some(short.replace(", ", ",").replace(',', ", ").replace(", Global>", ">").replace(", RandomState>", ">"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_type_loses_its_module_paths() {
        let glue =
            "drop_in_place<std::collections::HashMap<u64, cudarc::CudaSlice<f32>, std::hash::RandomState>>";
        assert_eq!(dropped_type(glue).unwrap(), "HashMap<u64, CudaSlice<f32>>");
        assert_eq!(dropped_type("core::ptr::drop_in_place"), None);
    }

    #[test]
    fn names_are_split_outside_their_brackets() {
        let cases = [
            ("candle_core::Tensor::matmul::{{closure}}", Some("candle_core"), "matmul"),
            ("<&candle_nn::Linear as core::Module>::forward", Some("candle_nn"), "forward"),
            ("<F as core::ops::Fn<fn() -> u8>>::call", Some("core"), "call"),
            ("engine::Cache::grow(std::vector<int> const&) const", Some("engine"), "grow"),
            ("{closure#0}", None, "{closure#0}"),
            ("main", None, "main"),
        ];
        for (function, first, last) in cases {
            assert_eq!((first_segment(function), &*last_segment(function)), (first, last));
        }
    }
}
