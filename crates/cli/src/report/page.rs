//! Lines of text for a terminal. Whatever goes in comes out inert.

use std::fmt::Display;

use crate::terminal;

const PARAGRAPH_WIDTH: usize = 80;

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl Display) {
        self.0 += terminal::inert(text).trim_end();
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
        let mut line = String::new();
        for word in text.to_string().split(' ') {
            if !line.trim().is_empty() && line.chars().count() + word.chars().count() > PARAGRAPH_WIDTH {
                self.line(std::mem::replace(&mut line, "  ".to_owned()));
            }
            line.extend([word, " "]);
        }
        self.line(line);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
