//! Prometheus's text format, for the library and the monitor alike.

use std::fmt::Display;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
pub struct Exposition(String);

impl Exposition {
    /// Each series has its labels, joined by commas. One whose value is unknown is left out.
    pub fn family<T: Display>(
        &mut self,
        name: &str,
        kind: &str,
        help: &str,
        series: impl IntoIterator<Item = (String, Option<T>)>,
    ) {
        let known = series.into_iter().filter_map(|(labels, value)| Some((labels, value?)));
        for (index, (labels, value)) in known.enumerate() {
            if index == 0 {
                self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            }
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            self.0 += &format!("{name}{labels} {value}\n");
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// The format has no escape for other control characters, so they are spelled out: a scrape may be
/// printed in a terminal.
pub fn label(name: &str, value: &str) -> String {
    let mut text = format!("{name}=\"");
    for character in value.chars() {
        match character {
            '\\' | '"' | '\n' => text.extend(character.escape_default()),
            _ if character.is_control() => text += &format!(r"\{}", character.escape_default()),
            _ => text.push(character),
        }
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_has_no_control_character() {
        assert_eq!(super::label("a", "é\\\"\n\x1b[2J\r\u{9b}"), r#"a="é\\\"\n\\u{1b}[2J\\r\\u{9b}""#);
    }
}
