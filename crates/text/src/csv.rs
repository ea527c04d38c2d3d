//! Users' text in a spreadsheet.

use crate::words;

/// On one line, and never a formula, even to a spreadsheet that splits at semicolons.
pub fn cell(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    let text = words::inert(text).split(';').map(defused).collect::<Vec<_>>().join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text() {
        assert_eq!(
            ["=1+1", "-bash", "a,\"b\"\n", "x; @SUM(1)", "12.5"].map(cell),
            ["'=1+1", "'-bash", r#""a,""b""\n""#, "\"x;' @SUM(1)\"", "12.5"]
        );
    }
}
