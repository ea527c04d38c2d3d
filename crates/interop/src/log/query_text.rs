//! `nvidia-smi -q`: keys and values, nested by their indentation.

use super::LogError;
use super::columns::letters;
use super::lines::Line;
use super::parser::{Output, Parser};
use super::query::{MAX_DEPTH, Section};
use super::stamps::Stamp;
use crate::ImportError;

#[derive(Default)]
pub struct QueryText {
    stamp: Option<Stamp>,
    section: Option<Section>,
    path: Vec<String>,
    indents: Vec<usize>,
    /// The text has no closing line. A section is whole if it reaches the heading that the one before ended under.
    last_heading: String,
    previous_last_heading: Option<String>,
    ends_in_a_line: bool,
    has_reached_processes: bool,
}

pub fn is_banner(text: &str) -> bool {
    text.trim_matches('=') == "NVSMI LOG" || text.starts_with("Attached GPUs ")
}

impl Parser for QueryText {
    fn take(&mut self, line: &Line, output: &mut Output) -> Result<(), ImportError> {
        let text = line.text.trim();
        let indent = line.text.len() - line.text.trim_start().len();
        let (key, value) =
            text.split_once(": ").map_or((text, ""), |(key, value)| (key.trim(), value.trim()));
        self.ends_in_a_line = !line.has_ending;
        if text.is_empty() {
            return Ok(());
        } else if let Some(bus_id) = text.strip_prefix("GPU ").filter(|id| is_a_bus_id(id)) {
            self.end_section(true, output);
            self.section = Some(Section::new(line.number, self.stamp, bus_id));
        } else if key == "Timestamp" && (indent == 0 || self.section.is_none())
            || is_banner(text) && value.is_empty()
        {
            self.end_section(true, output);
            self.stamp = Stamp::parse(value);
        } else if let Some(section) = self.section.as_mut().filter(|_| indent > 0) {
            let depth = self.indents.partition_point(|outer| *outer < indent);
            if depth == MAX_DEPTH {
                return Err(LogError::TooMany { line: line.number, what: "levels", limit: MAX_DEPTH }.into());
            }
            self.indents.truncate(depth);
            self.indents.push(indent);
            self.path.truncate(depth);
            self.path.push(letters(key));
            if depth == 0 {
                self.last_heading.clone_from(&self.path[0]);
                self.has_reached_processes |= self.last_heading == "processes";
            }
            section.set(&self.path, value)?;
        } else {
            output.pass_over(line);
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) -> Result<(), ImportError> {
        let is_whole = self.section.is_some()
            && match &self.previous_last_heading {
                Some(heading) => *heading == self.last_heading,
                None => !self.ends_in_a_line || self.has_reached_processes,
            };
        output.is_cut |= !is_whole;
        self.end_section(is_whole, output);
        Ok(())
    }
}

impl QueryText {
    fn end_section(&mut self, is_whole: bool, output: &mut Output) {
        if let Some(section) = self.section.take() {
            section.end(is_whole, output);
            self.previous_last_heading = Some(std::mem::take(&mut self.last_heading));
            self.indents.clear();
        }
    }
}

fn is_a_bus_id(text: &str) -> bool {
    text.contains('.')
        && text.chars().all(|character| character.is_ascii_hexdigit() || ":.".contains(character))
}
