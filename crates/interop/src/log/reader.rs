//! Tells a log's form from its first lines, and runs that form's parser over all of them.

use std::collections::VecDeque;
use std::io::Read;

use super::columns::Column;
use super::delimited::{self, Delimited};
use super::gpustat::{self, Gpustat};
use super::json::{self, Json};
use super::lines::{Line, Lines};
use super::parser::{Output, Parser};
use super::query_text::{self, QueryText};
use super::query_xml::{self, QueryXml};
use super::rows::Row;
use super::smi_table::{self, SmiTable};
use super::{LogError, foreign, labels};
use crate::ImportError;

/// A job's output may come before its first table.
const HEAD_LINES: usize = 2000;
const HEAD_BYTES: usize = 1 << 20;

pub struct Reader<R> {
    lines: Lines<R>,
    head: VecDeque<Line>,
    /// `None` after the last line.
    parser: Option<Box<dyn Parser>>,
    /// The signs of several machines. They count once the file has turned out to be a log.
    machines: Option<LogError>,
    pub output: Output,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, given: &[Column]) -> Result<Self, ImportError> {
        let (mut lines, mut head, mut bytes) = (Lines::new(input)?, Vec::new(), 0);
        while head.len() < HEAD_LINES
            && bytes < HEAD_BYTES
            && let Some(line) = lines.next().map_err(|error| named(error, &lines))?
        {
            bytes += line.text.len();
            head.push(line);
        }
        let parser = Some(parser_for(&head, given));
        let (notes, machines) =
            labels::check(&head).map_or_else(|error| (None, Some(error)), |note| (note, None));
        let output = Output { notes: Vec::from_iter(notes), ..Output::default() };
        Ok(Self { lines, head: head.into(), parser, machines, output })
    }

    pub fn next(&mut self) -> Result<Option<Row>, ImportError> {
        let row = self
            .read()
            .map_err(|error| if self.output.has_had_rows { error } else { named(error, &self.lines) });
        match (row, self.machines.take()) {
            (Ok(_) | Err(ImportError::Log(_)), Some(error)) => Err(error.into()),
            (row, _) => row,
        }
    }

    fn read(&mut self) -> Result<Option<Row>, ImportError> {
        while self.output.rows.is_empty()
            && let Some(parser) = &mut self.parser
        {
            match self.head.pop_front().map_or_else(|| self.lines.next(), |line| Ok(Some(line)))? {
                Some(line) => parser.take(&line, &mut self.output)?,
                None => {
                    parser.finish(&mut self.output)?;
                    self.parser = None;
                }
            }
        }
        if !self.output.has_had_rows {
            let nothing = if self.output.is_cut { LogError::CutBeforeReadings } else { LogError::Empty };
            return Err(self.output.first_error.take().unwrap_or(nothing).into());
        }
        Ok(self.output.rows.pop_front())
    }
}

fn parser_for(head: &[Line], given: &[Column]) -> Box<dyn Parser> {
    let of_line = |line: &Line| -> Option<Box<dyn Parser>> {
        Some(match line.text.trim() {
            text if smi_table::is_banner(text) => Box::<SmiTable>::default(),
            text if query_text::is_banner(text) => Box::<QueryText>::default(),
            text if query_xml::is_banner(text) => Box::<QueryXml>::default(),
            text if gpustat::is_row(text) => Box::<Gpustat>::default(),
            text if json::is_known(text) => Box::<Json>::default(),
            _ => return None,
        })
    };
    // A script may print the table once, and then log in CSV.
    let other = head.iter().find_map(of_line).filter(|_| !delimited::has_readings(head, given));
    other.unwrap_or_else(|| Box::new(Delimited::new(head, given)))
}

/// What a file is says more than why it is no log.
fn named<R: Read>(error: ImportError, lines: &Lines<R>) -> ImportError {
    use LogError::*;
    let beginning = lines.beginning();
    match error {
        ImportError::Foreign | ImportError::Log(LongLine(1)) => foreign::name(&beginning)
            .or_else(|| foreign::name_by_a_message(&beginning))
            .unwrap_or(ImportError::Foreign),
        ImportError::Log(
            BadCell { .. }
            | ColumnCount { .. }
            | Empty
            | LongLine(_)
            | NoFigures
            | NoHeader { .. }
            | UnknownColumns { .. },
        ) => foreign::name(&beginning).unwrap_or(error),
        _ => error,
    }
}
