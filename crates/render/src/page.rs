//! Lines of text for a terminal. Whatever goes in comes out inert.

use std::fmt::Display;

use vramtrace_analysis::Report;
use vramtrace_text::columns::{table_lines, width};
use vramtrace_text::words;

use crate::sentences::caveats;

const PARAGRAPH_WIDTH: usize = 80;

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl Display) {
        self.0 += words::inert(text).trim_end();
        self.0.push('\n');
    }

    /// Leaves one empty line, however often it is called.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// Wraps sentences, and indents all lines but the first.
    pub fn paragraph(&mut self, text: impl Display) {
        self.wrap(String::new(), "  ", text);
    }

    /// Wraps sentences to the right of `lead`.
    pub fn hanging(&mut self, lead: &str, text: impl Display) {
        self.wrap(lead.to_owned(), &" ".repeat(width(lead)), text);
    }

    /// What has to be known of a recording before its figures are read.
    pub fn caveats(&mut self, report: &Report) {
        caveats::warnings(report).for_each(|warning| self.paragraph(warning));
        caveats::notes(report).iter().for_each(|note| self.paragraph(note));
    }

    /// Columns as wide as their cells. Those of figures are set against the right.
    pub fn table(&mut self, rows: &[Vec<String>], is_figure: impl Fn(usize) -> bool) {
        table_lines(rows, is_figure).into_iter().for_each(|line| self.line(line));
    }

    /// Says how many of `all` were left out, if any were.
    pub fn more(&mut self, indent: &str, all: usize, shown: usize, noun: &str) {
        if all > shown {
            self.line(format_args!(
                "{indent}{}: --top shows them",
                words::counted((all - shown) as u64, noun)
            ));
        }
    }

    fn wrap(&mut self, mut line: String, indent: &str, text: impl Display) {
        let text = text.to_string();
        // A number stays with its unit.
        let words: Vec<_> = text.split(' ').collect();
        let is_number = |word: &str| word.parse::<f64>().is_ok();
        for (index, word) in
            words.chunk_by(|word, _| is_number(word)).map(|words| words.join(" ")).enumerate()
        {
            if index > 0 && width(&line) + width(&word) > PARAGRAPH_WIDTH {
                self.line(std::mem::replace(&mut line, indent.to_owned()));
            }
            line.extend([&word, " "]);
        }
        self.line(line);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
