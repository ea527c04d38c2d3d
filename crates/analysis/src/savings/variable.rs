//! The name that a line of Rust, Python or C gives to its result.

pub fn bound_by(source: &str) -> Option<String> {
    let (left, right) = source.split_once('=')?;
    let left = left.split_once(": ").map_or(left, |(name, _type)| name).trim_end();
    let is_name = |character: char| character.is_alphanumeric() || ['_', '.'].contains(&character);
    let is_plain = left.chars().all(|character| is_name(character) || [' ', '*'].contains(&character));
    let name = left.rsplit([' ', '*']).next()?;
    let is_statement =
        !["if ", "while ", "for ", "*"].iter().any(|start| left.trim_start().starts_with(start));
    (is_plain && is_statement && !right.starts_with(['=', '>']) && !["", "_"].contains(&name))
        .then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_binding_has_a_name() {
        for (source, name) in [
            ("let att = (q.matmul(&k.t()?)? / scale)?;", Some("att")),
            ("let mut keys: Vec<Tensor> = load();", Some("keys")),
            ("self.mask = torch.ones(n, device='cuda')", Some("self.mask")),
            ("float *scores = allocate(n);", Some("scores")),
            ("let (q, k) = split(x);", None),
            ("q, k = split(x)", None),
            ("total += torch.ones(n)", None),
            ("kept.append(torch.ones(n, device='cuda'))", None),
            ("if size == grown() {", None),
            ("blocks[index] = allocate(n);", None),
        ] {
            assert_eq!(bound_by(source).as_deref(), name, "{source}");
        }
    }
}
