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

#[cfg(test)]
mod tests {
    use super::*;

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
