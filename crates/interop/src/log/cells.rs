//! Splits a line into cells, and reads the numbers in them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Separator {
    Character(char),
    Spaces,
}

pub const SEPARATORS: [Separator; 5] = [
    Separator::Character('\t'),
    Separator::Character(';'),
    Separator::Character('|'),
    Separator::Character(','),
    Separator::Spaces,
];

impl Separator {
    pub fn split(self, line: &str) -> Vec<String> {
        let Self::Character(separator) = self else {
            return line.split_whitespace().map(str::to_owned).collect();
        };
        let (mut cells, mut cell, mut is_quoted) = (Vec::new(), String::new(), false);
        let mut characters = line.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '"' if is_quoted && characters.next_if_eq(&'"').is_some() => cell.push('"'),
                '"' if is_quoted || cell.is_empty() => is_quoted = !is_quoted,
                _ if character == separator && !is_quoted => {
                    cells.push(std::mem::take(&mut cell).trim().to_owned())
                }
                _ if cell.is_empty() && character.is_whitespace() => {}
                _ => cell.push(character),
            }
        }
        cells.push(cell.trim().to_owned());
        cells
    }
}

/// A spreadsheet that expects semicolons takes the whole line for one cell, and saves it so.
pub fn unwrapped(line: &str) -> &str {
    let inside = line.trim_end_matches([';', '\t']).strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inside.filter(|inside| !inside.contains('"')).unwrap_or(line)
}

/// A line that a script draws between two rounds.
pub fn is_a_rule(line: &str) -> bool {
    line.len() > 1 && line.chars().all(|character| "-=*_~#+|:.`─━ ".contains(character))
}

pub fn is_missing(cell: &str) -> bool {
    let words = [
        "",
        "-",
        "n/a",
        "na",
        "#n/a",
        "nan",
        "null",
        "none",
        "err!",
        "not supported",
        "insufficient permissions",
        "unknown error",
        "gpu is lost",
    ];
    (cell.starts_with('[') && cell.ends_with(']')) || words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A number, and the unit after it. `is_whole` says that the tool writes no fraction, which settles
/// whether `1,094` and `1.094` are over a thousand.
pub fn quantity(cell: &str, is_whole: impl Fn(&str) -> bool) -> Option<(f64, &str)> {
    let is_grouping = |character: char| ['\'', '’', ' ', '\u{a0}', '\u{202f}'].contains(&character);
    let cell = cell.trim_start_matches('\'');
    let mut end = cell
        .find(|character: char| {
            !character.is_ascii_digit() && !['.', ','].contains(&character) && !is_grouping(character)
        })
        .unwrap_or(cell.len());
    let has_exponent = cell[end..].strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i8>().is_ok());
    end = if has_exponent { cell.len() } else { end };
    let (digits, unit) = (cell[..end].replace(is_grouping, ""), cell[end..].trim());
    let groups: Vec<_> = digits.split(['.', ',']).collect();
    let are_thousands = !has_exponent
        && groups[1..].iter().all(|group| group.len() == 3)
        && (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && !(digits.contains('.') && digits.contains(','))
        && (groups.len() > 2 || is_whole(unit));
    let plain = match groups.split_last() {
        Some((fraction, whole @ [_, ..])) if !are_thousands => format!("{}.{fraction}", whole.concat()),
        _ => groups.concat(),
    };
    Some((plain.parse().ok().filter(|number: &f64| number.is_finite())?, unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_any_locale() {
        for (cell, is_whole, expected) in [
            ("1094 MiB", true, 1094.0),
            ("1,094", true, 1094.0),
            ("1.094", true, 1094.0),
            ("1094.0", true, 1094.0),
            ("1\u{202f}094", true, 1094.0),
            ("1.094,00", true, 1094.0),
            ("11,64 W", false, 11.64),
            ("111.640", false, 111.64),
            ("1.5E+03", true, 1500.0),
        ] {
            assert_eq!(quantity(cell, |_| is_whole).map(|(number, _)| number), Some(expected), "{cell}");
        }
        assert!(["MiB", "-3", "", "inf"].into_iter().all(|cell| quantity(cell, |_| true).is_none()));
    }
}
