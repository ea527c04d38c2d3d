//! The `.entry` directives of PTX.

use super::{Layouts, Parameter};

pub fn layouts(ptx: &str) -> Layouts {
    let entry = |rest: &str| {
        let (name, rest) = rest.split_at(rest.find(['(', '{', ';'])?);
        let list = rest.strip_prefix('(').map_or(Some(""), |rest| Some(rest.split_once(')')?.0))?;
        let list: Vec<_> = list.lines().filter_map(|line| line.split("//").next()).collect();
        Some((name.split_whitespace().next()?.into(), parameters(&list.join(" "))?))
    };
    ptx.split(".entry").skip(1).filter_map(entry).collect()
}

fn parameters(list: &str) -> Option<Vec<Parameter>> {
    let mut end = 0usize;
    let place = |declaration: &str| {
        let (size, alignment) = size_and_alignment(declaration)?;
        let offset = end.checked_next_multiple_of(alignment)?;
        end = offset.checked_add(size)?;
        Some(Parameter { offset, size })
    };
    list.split(',').filter(|declaration| !declaration.trim().is_empty()).map(place).collect()
}

/// Of `.param .u64 .ptr .align 1 out`, or `.param .align 8 .b8 pair[16]`.
fn size_and_alignment(declaration: &str) -> Option<(usize, usize)> {
    let words: Vec<_> =
        declaration.split([' ', '\t', '.', '[', ']']).filter(|word| !word.is_empty()).collect();
    let bytes =
        |word: &&str| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok().map(|bits| bits / 8);
    let element = words.iter().find_map(bytes)?;
    let count: usize = if declaration.contains('[') { words.last()?.parse().ok()? } else { 1 };
    // After `.ptr`, the alignment is that of what it points to.
    let mut own = words.iter().take_while(|word| **word != "ptr").skip_while(|word| **word != "align");
    Some((element.checked_mul(count)?, own.nth(1).map_or(Some(element), |word| word.parse().ok())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_laid_out_by_their_sizes_and_alignments() {
        let found = layouts(
            ".visible .entry mixed(\n\t.param .u8 flag, // a, b\n\t.param .u64 .ptr .global .align 1 out,\n\
             .param .f32 scale,\n.param .align 16 .b8 pair[32]\n)\n.maxntid 128, 1, 1\n{ ret; }\n\
             .entry bare { call f(1); } .entry odd(.param .texref image) {}",
        );
        let mixed = [(0, 1), (8, 8), (16, 4), (32, 32)].map(|(offset, size)| Parameter { offset, size });
        assert_eq!(found, Layouts::from([(b"mixed".into(), mixed.into()), (b"bare".into(), Vec::new())]));
    }
}
