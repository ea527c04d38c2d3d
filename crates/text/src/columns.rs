//! Text in a terminal's columns, of which a Chinese character takes two and an accent none.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::words::inert;

pub fn width(text: &str) -> usize {
    text.width()
}

/// Inert, and followed by spaces up to `columns`.
pub fn padded(text: &str, columns: usize) -> String {
    let text = inert(text);
    let spaces = " ".repeat(columns.saturating_sub(text.width()));
    text + &spaces
}

/// Inert, with an ellipsis in place of what is beyond `columns`.
pub fn clipped(text: &str, columns: usize) -> String {
    let text = inert(text);
    if text.width() <= columns {
        return text;
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Inert lines, with each column as wide as its cells. Columns of figures are aligned to the right.
pub fn table_lines(rows: &[Vec<String>], is_figure: impl Fn(usize) -> bool) -> Vec<String> {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(inert).collect()).collect();
    let widest =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.width())).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(widest).collect();
    let cell = |(column, (text, columns)): (usize, (&String, &usize))| {
        let spaces = " ".repeat(columns - text.width());
        if is_figure(column) { spaces + text } else { format!("{text}{spaces}") }
    };
    rows.iter()
        .map(|row| row.iter().zip(&widths).enumerate().map(cell).collect::<Vec<_>>().join("  "))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_take_two_columns_and_accents_none() {
        let rows = [["推論", "1"], ["cafe\u{301}", "22"], ["server", "名"]]
            .map(|row| row.map(str::to_owned).to_vec());
        assert_eq!(
            table_lines(&rows, |column| column == 1),
            ["推論     1", "cafe\u{301}    22", "server  名"]
        );
        assert_eq!(
            [padded("推論", 6), clipped("推論サーバー", 6), clipped("推論サ", 6)],
            ["推論  ", "推論…", "推論サ"]
        );
    }
}
